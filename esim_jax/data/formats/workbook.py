"""Read .xlsx workbooks."""

import logging
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any
from xml.parsers import expat

from esim_jax.data.formats.files import choose_part
from esim_jax.data.formats.rows import (
    MAX_ROW_BYTES,
    SAMPLE_ROWS,
    NumberedRow,
    is_too_long,
    too_long,
)
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)


def sheet_rows(name: str, stream: IO[bytes], part: str, *, legacy: bool) -> Iterator[NumberedRow]:
    """Yield the rows of a workbook's one sheet that has a table, or of the sheet named `part`.

    A cell that is merged down over several rows counts in each, unless `legacy`.
    """
    import openpyxl  # slow to import

    try:
        archive = zipfile.ZipFile(stream)
        members = [member for member in archive.namelist() if member.endswith(".xml")]
        scans = {member: _Scan(name, archive.open(member)) for member in members}
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    except (KeyError, OSError, SyntaxError, expat.ExpatError) as error:
        raise EsimError(f"{name} is not an .xlsx workbook; save it as one, or as CSV") from error
    widths = {sheet.title: _width(sheet) for sheet in book.worksheets}
    titles = [t for t in widths if widths[t] > 1] or [t for t in widths if widths[t]]
    if not titles:
        return
    sheet = book[choose_part(name, "sheets", titles, part)]
    scan = scans[sheet._worksheet_path]
    if scan.valueless:
        log.warning(
            "%s: %d formulas have no saved value, and are read as empty (first in %s); open the "
            "workbook in a spreadsheet program, and save it",
            name,
            len(scan.valueless),
            scan.valueless[0],
        )
    merges: dict[int, list[tuple[int, int]]] = {}  # by first row: the column and the last row
    for column, first, _, last in map(openpyxl.utils.range_boundaries, scan.merges):
        merges.setdefault(first, []).append((column - 1, last))
    carried: dict[int, tuple[Any, int]] = {}  # by column: the value and the last row
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(row)
        for column, last in merges.get(number, ()):
            if column < len(cells) and not legacy:
                carried[column] = cells[column], last
        for column, (value, last) in carried.items():
            if number <= last:
                cells += [None] * (column + 1 - len(cells))
                cells[column] = value
        if is_too_long(cells):
            raise too_long(f"{name}, row {number}")
        yield number, cells


def _width(sheet: Any) -> int:
    """Return the most filled cells in any of a sheet's first rows."""
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True)
    return max((sum(cell is not None for cell in row) for row in rows), default=0)


class _Scan:
    """One pass over an XML part, for what openpyxl's streaming mode does not tell.

    It also refuses a huge text before openpyxl would hold it in memory.
    """

    def __init__(self, name: str, xml: IO[bytes]) -> None:
        self.merges: list[str] = []
        self.valueless: list[str] = []  # the cells whose formula has no saved result
        self._name = name
        self._characters = 0  # in the current row or shared string
        self._cell: dict[str, str] = {}
        self._tag = ""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = self._text
        parser.ParseFile(xml)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag.rpartition(":")[2]
        if self._tag in ("row", "si"):
            self._characters = 0
        elif self._tag == "c":
            self._cell = attributes
        elif self._tag == "f" and self._cell and self._cell.get("t") != "str":
            self.valueless.append(self._cell.get("r", "a cell"))
        elif self._tag == "mergeCell":
            self.merges.append(attributes["ref"])

    def _text(self, text: str) -> None:
        if self._tag in ("t", "v") and self._cell.get("r") in self.valueless[-1:]:
            self.valueless.pop()
        if self._tag in ("t", "v", "f"):
            self._characters += len(text)
        if self._characters > MAX_ROW_BYTES:
            raise too_long(self._name)
