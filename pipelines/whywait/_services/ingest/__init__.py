"""Ingest: `reading` a source, `storing` its trace, and `hiding` its names when it gets pseudonyms."""
