"""Ingest: `reading` a source, the `checks` that no job is lost, `storing` the trace, and `hiding` names."""
