"""The advisor: a `baseline`, a `search` among `changes` on the earlier jobs, and `scoring` on the later.

The menu of changes is the system's own, or else the `general` one.
"""
