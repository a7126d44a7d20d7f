"""How numbers and other people's text are written on the page."""

import re
from datetime import datetime

# Controls other than tab and line ends, and the marks that reorder the text after them.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PERIOD_FORMATS = {"hour": "%d %b %H:00", "day": "%d %b %Y", "week": "%d %b %Y", "month": "%b %Y", "quarter": "%b %Y"}


def visible(text: str) -> str:
    """Spell out what would act on a terminal, or make text read differently from how it was logged."""
    return _UNSEEN.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)


def shortened(text: str, limit: int = 100) -> str:
    """Ids often differ only at one end, so both ends stay."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"


def percent(share: float, digits: int = 1) -> str:
    """Rounding never turns a few into none, or most into all."""
    step = 10**-digits
    if 0 < 100 * share < step:
        return f"<{step:g}%"
    if 100 - step < 100 * share < 100:
        return f">{100 - step:g}%"
    return f"{share:.{0 if share in (0, 1) else digits}%}"


def signed(number: float, digits: int = 2) -> str:
    return f"{number:+.{digits}f}".replace("-", "−") if round(number, digits) else f"{0:.{digits}f}"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def period_name(start: datetime, unit: str) -> str:
    return start.strftime(_PERIOD_FORMATS.get(unit, "%Y")).lstrip("0")
