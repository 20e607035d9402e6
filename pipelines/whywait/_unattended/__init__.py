"""What happens with nobody watching, as plain functions. `_dagster.refresh` calls them in order.

`inbox` moves dropped files, `exports` says what each is, `intake` which cluster's, and `history` adds it.
"""
