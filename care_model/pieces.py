"""Cut a message into pieces short enough that one sentence still shows in a piece's state."""

import re

MAX_PIECE_CHARACTERS = 240

# Each alternative is greedy, so a piece ends at the last sentence end that fits, else the last space, else anywhere.
_PIECE = re.compile(
    rf"\S.{{0,{MAX_PIECE_CHARACTERS - 1}}}\Z"
    rf"|\S.{{0,{MAX_PIECE_CHARACTERS - 2}}}(?:[.!?…][\"'”’)*]{{0,3}}(?=\s)|[\n。！？])"
    rf"|\S.{{0,{MAX_PIECE_CHARACTERS - 1}}}(?=\s)"
    rf"|\S{{1,{MAX_PIECE_CHARACTERS}}}",
    re.DOTALL,
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# Emphasis and heading marks cost tokens, and say only which kind of bot wrote the text.
_MARKDOWN = re.compile(r"\*\*|^#{1,6} ", re.MULTILINE)
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


def split_pieces(text: str) -> list[str]:
    """Every word of `text`, in order, in one or more pieces."""
    text = _MARKDOWN.sub("", _LONE_SURROGATE.sub("\ufffd", text)).translate(_PLAIN_QUOTES).strip()
    return [piece.rstrip() for piece in _PIECE.findall(text)] or [""]
