"""Reads and writes CSV as spreadsheets do."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mimo_jax.errors import UsageError

MAX_BYTES = 1 << 30
_SEPARATORS = ",;\t|"
_NO_VALUE = ("na", "n/a", "#n/a")
_HEADER_WITHIN = 50  # Lines, so that a title may stand above it.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PERCENT_HEADING = re.compile(r"[\s_]*[(\[]?\s*(%|percent)\s*[)\]]?$")


class Csv(NamedTuple):
    """A file's cells as text, with the line that each row came from."""

    path: Path
    columns: list[str]  # In lower case, with underscores for spaces, and without any "(%)".
    percent: set[str]  # The columns whose heading said "%".
    rows: list[list[str]]
    lines: list[int]

    def texts(self, column: str) -> list[str]:
        index = self.columns.index(column)
        return [unguard(row[index]) for row in self.rows]

    def numbers(self, column: str, blanks: bool = False) -> list[float]:
        """A decimal comma is a decimal point, and a percent sign divides by 100."""
        values = []
        for row, text in enumerate(self.texts(column)):
            digits = text.removesuffix("%").replace(",", ".").replace("\N{MINUS SIGN}", "-")
            digits = "" if digits.lower() in _NO_VALUE else digits
            try:
                value = float(digits or ("nan" if blanks else ""))
            except ValueError:
                raise self.error(row, f"{column} should be a number, not {text!r}") from None
            values.append(value / 100 if text.endswith("%") or column in self.percent else value)
        return values

    def error(self, row: int, problem: str) -> UsageError:
        """The error to raise, which names the row's line."""
        return UsageError(f"{self.path}, line {self.lines[row]}: {problem}.")


def read(path: Path, *headers: Sequence[str]) -> Csv:
    """The table under the first line that has all the columns of one of `headers`."""
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over 1 GiB, the limit for a CSV file.")
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        lines = io.StringIO(text).readlines()
        for start, line in enumerate(lines[:_HEADER_WITHIN]):
            for separator in _SEPARATORS:
                names = {column_name(cell) for cell in next(_reader([line], separator), [])}
                if any(names >= set(header) for header in headers):
                    return _table(path, lines, start, separator)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f'{path} is not CSV text in UTF-8. Save it as "CSV UTF-8".') from error
    wanted = "; or ".join(", ".join(header) for header in headers)
    raise UsageError(f"{path} has no header line with the columns {wanted}.")


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def column_name(heading: str) -> str:
    """One spelling for `True label`, `true-label` and `TRUE_LABEL`."""
    return re.sub(r"[\s-]+", "_", _PERCENT_HEADING.sub("", heading.strip().lower()))


def _table(path: Path, lines: list[str], start: int, separator: str) -> Csv:
    reader = _reader(lines[start:], separator)
    headings = [cell.strip() for cell in next(reader)]
    columns = [column_name(heading) for heading in headings]
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise UsageError(f"{path} has more than one column named {repeated[0]}.")
    percent = {column_name(text) for text in headings if _PERCENT_HEADING.search(text.lower())}
    width = max(index for index, name in enumerate(columns) if name) + 1
    table = Csv(path, columns[:width], percent, [], [])
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells) and cells != headings:  # Joined files repeat their header.
            table.rows.append(cells[:width] + [""] * (width - len(cells)))
            table.lines.append(start + reader.line_num)
            if any(cells[width:]):
                raise table.error(-1, "it has more cells than the header; quote any with commas")
    if not table.rows:
        raise UsageError(f"{path} has a header but no rows.")
    return table


def guard(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def unguard(text: str) -> str:
    """The reverse of `guard`."""
    return text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS) else text


def to_csv(rows: Iterable[Iterable[Any]]) -> str:
    """With each cell guarded."""
    text = io.StringIO()
    csv.writer(text).writerows([guard(cell) for cell in row] for row in rows)
    return text.getvalue()
