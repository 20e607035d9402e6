"""A page's charts and tables as files of their own."""

import io
import re
from collections import Counter
from collections.abc import Iterator

import pyarrow
import pyarrow.parquet
import vl_convert

from whywait_analytics.charts import Spec, with_rows
from whywait_analytics.queries import Table
from whywait_analytics.report.page import LONGEST_TEXT, VEGA_LITE, Page
from whywait_analytics.spreadsheet import write_csv
from whywait_analytics.words import clip

PNG_SCALE = 3  # about 300 dots to the inch across a printed page
RESOURCES = re.compile(rb"(?m)(?:^ +/[a-z]{2}\d+ \d+ 0 R\n)+")  # the entries of such a dictionary in a PDF

Files = Iterator[tuple[str, bytes]]  # relative paths, and contents


def exports(page: Page) -> Files:
    """Files are named after queries, so no name of a user's is ever part of a path."""
    seen: Counter[str] = Counter()

    def unique(stem: str) -> str:
        seen[stem] += 1
        return stem if seen[stem] == 1 else f"{stem}_{seen[stem]}"

    for table in {figure.table.sql: figure.table for figure in page.figures}.values():
        if table.rows:
            yield from _table_files(unique(f"tables/{table.name}"), table)
    for title, table, spec in page.figures:
        if spec:
            heading = {"title": {"text": title, "subtitle": page.subtitle}}
            yield from _chart_files(unique(f"charts/{table.name}"), with_rows(spec, table) | heading)


def _table_files(stem: str, table: Table) -> Files:
    text, parquet = io.StringIO(), io.BytesIO()
    write_csv(text, [table.rows[0].keys(), *(row.values() for row in table.rows)])
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(table.rows), parquet)
    yield f"{stem}.csv", text.getvalue().encode()
    yield f"{stem}.parquet", parquet.getvalue()


def _chart_files(stem: str, spec: Spec) -> Files:
    svg = svg_of(spec)
    yield f"{stem}.svg", svg.encode()
    yield f"{stem}.pdf", pdf_of(svg)
    yield f"{stem}.png", vl_convert.svg_to_png(svg, scale=PNG_SCALE)


def pdf_of(svg: str) -> bytes:
    """The same bytes each time. The converter puts fonts and resources in any order, so there is one font."""
    pdf = vl_convert.svg_to_pdf(re.sub(r'(<text [^>]*) font-weight="bold"', r"\1", svg))
    return RESOURCES.sub(lambda lines: b"".join(sorted(lines[0].splitlines(True))), pdf)


def svg_of(spec: Spec) -> str:
    # XML cannot hold control characters.
    rows = [
        {
            column: clip(value, LONGEST_TEXT) if isinstance(value, str) else value
            for column, value in row.items()
        }
        for row in spec["datasets"]["rows"]
    ]
    return vl_convert.vegalite_to_svg(
        spec | {"datasets": {"rows": rows}}, vl_version=VEGA_LITE, allowed_base_urls=[]
    )
