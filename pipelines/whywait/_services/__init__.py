"""What whywait does, each thing once: `ingest`, `run`, `advise`, `sweep`, `report`, `refresh`, `monitoring`.

`commands` checks a whole command before any of it is done. `sources` and `policies` say what its words mean.
The command line, the Python API and Dagster change the workspace only through these.
"""
