"""Questions that take many replays: counterfactuals and ranges, sweeps, and advice.

A trace is encoded once. `replaying` then runs variants of it on all cores, with no attribution or decoding.
"""
