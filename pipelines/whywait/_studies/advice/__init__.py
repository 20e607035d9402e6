"""The advisor: a `baseline`, a `search` among `changes` on the earlier jobs, and `scoring` on the later."""
