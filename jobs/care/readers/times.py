"""Times as logs and spreadsheets write them."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from dateutil import parser

from care.readers.problems import BadRecord

DateOrder = Literal["dmy", "mdy"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_SECONDS = (1e8, 1e10)
_NUMBER = re.compile(r"\d+(\.\d+)?([eE]\+?\d+)?")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})\b")
_HAS_YEAR = re.compile(r"\b(19|20)\d\d\b")
_LONGEST = 64


def read_time(value: Any, date_order: DateOrder | None = None) -> datetime | None:
    """In UTC, which is also assumed. `None` for what names no day, such as an offset into a recording."""
    try:
        if isinstance(value, str):
            value = _parse(value.strip(), date_order) if len(value) <= _LONGEST else None
        elif isinstance(value, datetime):
            # Parquet's nanosecond times come as a subclass from pandas.
            value = datetime.combine(value.date(), value.timetz())
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC)
        return _from_epoch(value) if isinstance(value, int | float) else None
    except (ValueError, ArithmeticError):
        return None


def _parse(text: str, date_order: DateOrder | None) -> datetime | float | None:
    if len(text) != len("YYYYMMDD") and _NUMBER.fullmatch(text):
        return float(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if year_last := _YEAR_LAST.match(text):
        first, separator, second = int(year_last[1]), year_last[2], int(year_last[3])
        if date_order is None and separator != "." and first != second and max(first, second) <= 12:
            raise BadRecord(f"the date {year_last[0]} is ambiguous; add --date-order dmy or --date-order mdy")
        return parser.parse(text, dayfirst=date_order != "mdy")
    return parser.parse(text, default=datetime(1970, 1, 1)) if _HAS_YEAR.search(text) else None


def _from_epoch(number: float) -> datetime | None:
    earliest, latest = _EPOCH_SECONDS
    for per_second in (1, 10**3, 10**6, 10**9):
        if earliest <= number / per_second < latest:
            return _EPOCH + timedelta(seconds=number / per_second)
    return None
