"""The workspace on disk. It knows nothing of what fills it.

`parquet` writes folders of tables, `entries` publishes them through the `manifest`, and `catalog` shows them
as the views that `database` makes. `ownership` keeps whywait to the files that it wrote.
"""
