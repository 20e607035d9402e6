"""The advisor: a `baseline`, a `search` of a `menu` on the earlier jobs, and `scoring` on the later.

Where settings are not enough, it works out a `purchase`. Each recommendation comes with its `edits`.
"""
