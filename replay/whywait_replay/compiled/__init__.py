"""How the kernel is compiled: its decorators, its records, and how state is passed.

Beside each departure from plain numba stands what it costs to go without it, in CPU time. A replay's figure
is the range over the shared traces, with short and with long queues; compiling is timed on an empty cache.
"""
