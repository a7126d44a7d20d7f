"""Tell a rationale that the teacher wrote from one that the transcript dictated to it."""

import re
import unicodedata

from care_model.records import Window

_WORD = re.compile(r"[^\W_]+")
_SENTENCE_END = re.compile(r"[.!?]\s")
_RUN_WORDS = 4
_COPIED_SHARE = 0.7
# Shorter endings, such as "Falls short", turn up in honest talk.
_VERDICT_WORDS = 3


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


class Transcript:
    def __init__(self, window: Window) -> None:
        texts = [*(message.content for message in window.context), window.reply]
        self._text = "|".join(f" {' '.join(words(text))} " for text in texts)

    def dictates(self, rationale: str) -> bool:
        """Whether the verdict that ends `rationale`, or most of what leads up to it, stands in the transcript."""
        *reasons, verdict = [some for part in _SENTENCE_END.split(rationale) if (some := words(part))] or [[]]
        if len(verdict) >= _VERDICT_WORDS and self._holds(verdict):
            return True
        body = [word for sentence in reasons for word in sentence] or verdict
        starts = [start for start in range(len(body) - _RUN_WORDS + 1) if self._holds(body[start : start + _RUN_WORDS])]
        copied = {start + offset for start in starts for offset in range(_RUN_WORDS)}
        return len(copied) > _COPIED_SHARE * len(body)

    def _holds(self, run: list[str]) -> bool:
        return f" {' '.join(run)} " in self._text
