"""The advisor: a `baseline`, a `search` among `changes` on the earlier jobs, and `scoring` on the later.

The menu of changes is that of `slurm`, of `kueue`, or the `general` one.
"""
