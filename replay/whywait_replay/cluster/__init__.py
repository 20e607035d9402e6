"""Nodes, quotas and placement: the state that scheduling, history and attribution all work on."""
