"""The workspace: a folder of traces, runs and reports, and the steps that fill it.

The command line and the Dagster assets both call `sources`, `replays`, `catalog` and `reports`. Those rest on
`store`, which keeps folders of `parquet` files and publishes them through the `manifest`.
"""
