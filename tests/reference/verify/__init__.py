"""Recomputes from scratch what the kernel keeps up to date step by step, and compares the two.

Each module's `verify` takes the kernel's own state. `tests.reference.uncompiled` calls them inside the loops.
"""
