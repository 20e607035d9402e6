"""Small .xlsx files with typed cells, laid out as ECMA-376 has them."""

from datetime import datetime, time, timedelta
from xml.sax.saxutils import escape, quoteattr

from tests.pipelines.readers.packing import as_zip

SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'
RELATION = f"{SCHEMAS}/officeDocument/2006/relationships"
# The built-in formats: General, m/d/yy h:mm, [h]:mm:ss and h:mm:ss.
FORMATS = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 22, 46, 21))


class Raw(str):
    """The rest of a cell's XML, after its address."""


def _cell(value, epoch):
    day = timedelta(days=1)
    match value:
        case Raw():
            return value
        case None:
            return "/>"
        case bool():
            return f' t="b"><v>{value:d}</v></c>'
        case str():
            return f' t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        case datetime():
            return f' s="1"><v>{(value - epoch) / day:.15g}</v></c>'
        case timedelta():
            return f' s="2"><v>{value / day:.15g}</v></c>'
        case time():
            return f' s="3"><v>{(datetime.combine(epoch, value) - epoch) / day:.15g}</v></c>'
    return f"><v>{value}</v></c>"


def _sheet(rows, epoch):
    if isinstance(rows, str):
        return f"<worksheet {MAIN}><sheetData>{rows}</sheetData></worksheet>"
    lines = (
        f'<row r="{number}">'
        + "".join(f'<c r="{chr(65 + place)}{number}"{_cell(value, epoch)}' for place, value in enumerate(row))
        + "</row>"
        for number, row in enumerate(rows, 1)
    )
    return _sheet("".join(lines), epoch)


def _relations(kind, targets):
    links = (
        f'<Relationship Id="r{n}" Type="{RELATION}/{kind}" Target="{to}"/>' for n, to in enumerate(targets)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(links)}</Relationships>'


def workbook(sheets, from_1904=False):
    """`sheets` has each one's rows, or their XML, by its title."""
    epoch = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
    parts = {f"worksheets/sheet{n}.xml": _sheet(rows, epoch) for n, rows in enumerate(sheets.values())}
    titles = (
        f'<sheet name={quoteattr(title)} sheetId="{n + 1}" r:id="r{n}"/>' for n, title in enumerate(sheets)
    )
    return as_zip(
        {
            "_rels/.rels": _relations("officeDocument", ["xl/workbook.xml"]),
            "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{RELATION}"><workbookPr date1904="{from_1904:d}"/>'
            f"<sheets>{''.join(titles)}</sheets></workbook>",
            "xl/_rels/workbook.xml.rels": _relations("worksheet", parts),
            "xl/styles.xml": f"<styleSheet {MAIN}><cellXfs>{FORMATS}</cellXfs></styleSheet>",
            **{f"xl/{name}": content for name, content in parts.items()},
        }
    )
