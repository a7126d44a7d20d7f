"""Mask contact details and identifying numbers. docs/inputs.md says what is missed."""

import re
from collections.abc import Iterator

from datafog.processing.text_processing.regex_annotator import RegexAnnotator
from phonenumbers import Leniency, PhoneNumberMatcher

_PATTERNS = RegexAnnotator().patterns
_NUMBER_KINDS = ("CREDIT_CARD", "SSN", "IP_ADDRESS", "PHONE")
_PHONE_REGIONS = ("US", "GB", "AU", "IN")
_MANY_DIGITS = re.compile(r"\d(?:\D{0,3}\d){3}")
# The library's pattern for addresses takes quadratic time on a long word, so it sees words of bounded length.
_WORD = re.compile(r"\S{1,1000}")


def redact(text: str) -> str:
    """Replace each find with its kind, such as `[EMAIL]`. Short crisis lines such as 988 are kept."""
    if "@" in text:
        text = _WORD.sub(lambda word: _PATTERNS["EMAIL"].sub("[EMAIL]", word[0]) if "@" in word[0] else word[0], text)
    if not _MANY_DIGITS.search(text):
        return text
    pieces, done = [], 0
    for start, end, kind in sorted(_numbers(text), key=lambda find: (find[0], -find[1])):
        if start >= done:
            pieces.append(f"{text[done:start]}[{kind}]")
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _numbers(text: str) -> Iterator[tuple[int, int, str]]:
    for kind in _NUMBER_KINDS:
        yield from ((match.start(), match.end(), kind) for match in _PATTERNS[kind].finditer(text))
    for region in _PHONE_REGIONS:
        for phone in PhoneNumberMatcher(text, region, Leniency.VALID):
            if sum(map(str.isdigit, phone.raw_string)) > len("YYYYMMDD"):
                yield phone.start, phone.end, "PHONE"
