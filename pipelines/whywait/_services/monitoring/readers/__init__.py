"""Where readings come from. Each source gives frames of readings, with hosts named as it names them."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.source import Source
from whywait._services.monitoring.readers import pai, philly, saved
from whywait._services.monitoring.readers.importing import Importer


def read_files(path: Path, importer: Importer) -> Iterator[pl.DataFrame]:
    importer.source = path.resolve().name
    with Source(path) as source:
        for layout in (philly, pai, saved):
            if files := [file for file in source if layout.recognises(file)]:
                for file in files:
                    yield from layout.readings(file, source, importer)
                return
        if len(source.files) == 1:
            source.files[0].check()
    raise WhywaitError(
        f"{path} holds no measurements that whywait knows. Give Philly's cluster_gpu_util, PAI's "
        "pai_sensor_table.csv, the JSON of a Prometheus range query, or a server as http://HOST:PORT."
    )
