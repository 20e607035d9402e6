"""What whywait does, each thing once: `ingest`, `run`, `advise`, `sweep`, `report`, `refresh`, `monitoring`.

`work` takes a request through them. The command line, the Python API and Dagster only call these.
"""
