"""The workspace: a folder of traces, runs and reports, and the steps that fill it.

The command line and the Dagster assets both call the steps: `work`, `reading`, `ingesting`, `hiding`,
`replays`, `studies`, `reports` and `comparisons`. Those rest on `store`, which keeps folders of `parquet`
files and publishes them through the `manifest`, and on `ownership`, which says what may be replaced.
"""
