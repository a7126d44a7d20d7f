"""Messages, each passed through the backbone once, and the windows that point at them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from care_model.encoder import Encoder
from care_model.pieces import split_pieces
from care_model.ragged import Runs
from care_model.records import Window
from care_model.windows import turn_distances


@dataclass(frozen=True)
class MessageStates:
    """Shapes: M messages, N pieces, H the backbone's size."""

    row_of: dict[str, int]
    pieces: Runs
    tokens: list[list[int]]
    """Token ids of each piece."""
    piece_NH: Tensor
    length_N: Tensor
    mean_MH: Tensor

    @classmethod
    def encode(cls, encoder: Encoder, texts: Iterable[str]) -> Self:
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        split = [split_pieces(text) for text in row_of]
        distinct = list(dict.fromkeys(piece for pieces in split for piece in pieces))
        rows: list[list[int]] = []
        rows_of_piece = {}
        for piece, parts in zip(distinct, encoder.tokenize(distinct), strict=True):
            rows_of_piece[piece] = range(len(rows), len(rows) + len(parts))
            rows += parts
        by_message = [[row for piece in pieces for row in rows_of_piece[piece]] for pieces in split]
        flat = [row for message in by_message for row in message]

        piece_NH = encoder(rows)[flat]
        runs = Runs.of(torch.tensor([len(message) for message in by_message], device=piece_NH.device))
        length_N = piece_NH.new_tensor([len(rows[row]) for row in flat])
        return cls(row_of, runs, [rows[row] for row in flat], piece_NH, length_N, runs.mean(piece_NH, length_N))

    @cached_property
    def length_M(self) -> Tensor:
        return self.pieces.sum(self.length_N[:, None])[:, 0]

    def rows(self, texts: Iterable[str]) -> Tensor:
        return torch.tensor([self.row_of[text] for text in texts], dtype=torch.long, device=self.piece_NH.device)


@dataclass(frozen=True)
class WindowRows:
    """Where B windows' messages stand in a `MessageStates`. Context is padded to C with distance -1."""

    reply_B: Tensor
    context_BC: Tensor
    distance_BC: Tensor

    @classmethod
    def of(cls, windows: Sequence[Window], states: MessageStates) -> Self:
        width = max(1, *(len(window.context) for window in windows))
        rows, distances = [], []
        for window in windows:
            padding = width - len(window.context)
            rows.append([states.row_of[message.content] for message in window.context] + [0] * padding)
            distances.append(turn_distances(window.context) + [-1] * padding)
        reply_B = states.rows(window.reply for window in windows)
        return cls(reply_B, reply_B.new_tensor(rows), reply_B.new_tensor(distances))

    @property
    def client_BC(self) -> Tensor:
        """Marks the messages of the client turn being answered."""
        return self.distance_BC == 1


def window_texts(windows: Iterable[Window]) -> list[str]:
    return [text for window in windows for text in (*(message.content for message in window.context), window.reply)]
