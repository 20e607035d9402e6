"""Dagster's view of the workspace. The work itself is done by `whywait._services`."""
