"""The workspace on disk. It knows nothing of what fills it.

`parquet` writes folders of tables, `entries` publishes them through the `manifest`, and `database` and
`catalog` show them as views. `ownership` keeps whywait to the files that it wrote.
"""
