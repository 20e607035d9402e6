"""Policies, scheduler and attribution: arrays in, arrays out. Private: use `whywait`."""
