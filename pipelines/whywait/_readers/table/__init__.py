"""The table format, for anyone's own data: jobs, and optionally nodes, quotas and allocations."""

from whywait._readers.table.reader import has_our_columns, read, recognises, trace_from_frames
from whywait._readers.table.replacing import replace_cluster

__all__ = ["has_our_columns", "read", "recognises", "replace_cluster", "trace_from_frames"]
