"""Read workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from esim_jax.archives import choose_part
from esim_jax.errors import EsimError, brief
from esim_jax.tables.table import SAMPLE_ROWS, NumberedRow, is_too_long, too_long

MAX_WORKBOOK_BYTES = 1 << 30  # once unpacked
MAX_CELLS = 50_000_000  # of a sheet, up to its last filled row and column, empty ones included

_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ERROR_CELL = re.compile(rb'(<c [^<>]*)\bt="e"')
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def sheet_rows(name: str, stream: IO[bytes], part: str) -> Iterator[NumberedRow]:
    """Yield the rows of a workbook's one sheet that has a table, or of the sheet named `part`."""
    from python_calamine import CalamineError, CalamineWorkbook

    archive = zipfile.ZipFile(stream)
    if _check(name, archive):
        stream = _with_errors_as_text(archive)
    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
        sheets = {title: book.get_sheet_by_name(title) for title in book.sheet_names}
    except CalamineError as error:
        raise EsimError(
            f"{name} is not an .xlsx workbook ({brief(error)}); save it as one, or as CSV"
        ) from error
    widths = {title: _width(sheet) for title, sheet in sheets.items()}
    titles = [t for t in widths if widths[t] > 1] or [t for t in widths if widths[t]]
    if not titles:
        return
    sheet = sheets[choose_part(name, "sheets", titles, part)]
    rows = sheet.to_python(skip_empty_area=False)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        for row in rows[first + 1 : last + 1]:  # a cell that is merged down counts in each row
            row[column : column + 1] = rows[first][column : column + 1]
    for number, row in enumerate(rows, 1):
        if is_too_long(row):
            raise too_long(f"{name}, row {number}")
        yield number, [int(x) if isinstance(x, float) and x.is_integer() else x for x in row]


def _width(sheet: Any) -> int:
    """Return the most filled cells in any of a sheet's first rows."""
    rows = sheet.to_python(nrows=SAMPLE_ROWS)
    return max((len(row) - row.count("") for row in rows), default=0)


def _check(name: str, archive: zipfile.ZipFile) -> bool:
    """Refuse what the library would run out of memory on, or silently read as empty.

    Returns:
        Whether any cell holds an error, such as #N/A.
    """
    has_errors = False
    too_large = EsimError(
        f"{name} is over the limit of {MAX_WORKBOOK_BYTES:,} bytes unpacked, or {MAX_CELLS:,} "
        "cells up to a sheet's last filled one; save its table as CSV"
    )
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise too_large
    for member in archive.namelist():
        xml = archive.read(member) if member.startswith("xl/worksheets/") else b""
        formula = _FORMULA_WITHOUT_VALUE.search(xml)
        if formula:
            raise EsimError(
                f"{name}: the formula in {formula[1].decode()} has no saved value; open the "
                "workbook in a spreadsheet program, and save it"
            )
        width = 0
        for cell in _FILLED_CELL.finditer(xml):  # in the order of the rows
            width = max(width, _column_number(cell[1]))
            if width * int(cell[2]) > MAX_CELLS:
                raise too_large
        has_errors = has_errors or bool(_ERROR_CELL.search(xml))
    return has_errors


def _with_errors_as_text(archive: zipfile.ZipFile) -> IO[bytes]:
    """Copy a workbook so that its errors are read as they are shown, and not as empty cells."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as copy:
        for member in archive.namelist():
            copy.writestr(member, _ERROR_CELL.sub(rb'\1t="str"', archive.read(member)))
    return stream


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
