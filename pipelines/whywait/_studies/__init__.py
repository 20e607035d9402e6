"""Questions that take many replays: counterfactuals and ranges, sweeps, and advice.

A trace is encoded once. One of the `runners` then replays variants of it, with no attribution or decoding.
"""
