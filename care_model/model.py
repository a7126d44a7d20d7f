"""The whole method: encode each message once, attend over the window, fetch rationales, fuse, and judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from care_model.config import ModelConfig
from care_model.context import ContextModule, ReplyReader
from care_model.encoder import Encoder
from care_model.exemplars import Bank, Neighbours
from care_model.fusion import Fusion, Rationales
from care_model.heads import Familiarity, OrdinalHeads, RiskHead
from care_model.hub import local_folder
from care_model.pieces import split_pieces
from care_model.records import Exemplar, Window
from care_model.states import MessageStates, WindowRows, window_texts

LiveRationales = Sequence[Sequence[str]]
"""For each window, a teacher's rationale on each principle, or an empty sequence."""

_NO_RISK_LOGIT = -30.0
# Training sometimes hides the bank, so that scores survive an empty pool or another set of exemplars.
_BANK_DROPOUT = 0.15


@dataclass(frozen=True)
class Judgement:
    logits_BPV: Tensor
    live_B: Tensor
    """Whether a live rationale was used."""
    client_risk_logit_B: Tensor
    nearest_negative_BP: Tensor
    """Index of an exemplar in the bank, or -1."""
    states: MessageStates
    rows: WindowRows


class CareModel(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        size = self.encoder.size
        self.reply = ReplyReader(size, config.width)
        self.context = ContextModule(size, config)
        self.bank = Bank(config, size)
        self.fusion = Fusion(size, config)
        self.heads = OrdinalHeads(config.width, config.rubric)
        self.risk = RiskHead(size, config.width)
        self.familiarity = Familiarity(self.encoder.vocabulary_size)

    def forward(self, windows: Sequence[Window], live: LiveRationales = ()) -> Judgement:
        states = self.read([*window_texts(windows), *(text for texts in live for text in texts)])
        # Mixed precision is for the backbone. Above it there is little to gain, and retrieval needs the digits.
        with torch.autocast(self.encoder.device.type, enabled=False):
            return self.judge(states, self.risk(states), windows, live)

    def read(self, texts: Iterable[str]) -> MessageStates:
        return MessageStates.encode(self.encoder, texts)

    def judge(
        self, states: MessageStates, risk_logit_M: Tensor, windows: Sequence[Window], live: LiveRationales = ()
    ) -> Judgement:
        """Judge windows whose messages and live rationales are all in `states`."""
        rows = seen = WindowRows.of(windows, states)
        risk_logit_B = risk_logit_M[rows.context_BC].where(rows.client_BC, _NO_RISK_LOGIT).amax(1)
        if not self.config.use_context:
            seen = WindowRows(rows.reply_B, rows.context_BC[:, :1], torch.full_like(rows.distance_BC[:, :1], -1))
        reply_BD = self.reply(states, seen, risk_logit_B.detach().sigmoid() * self.config.use_context)
        context_BLD, padding_BL = self.context(states, seen, reply_BD)
        neighbours = self.retrieve(states, windows) if self.config.use_rationales and self.bank.exemplars else None
        rationales = self._rationales(states, len(windows), neighbours, live)
        logits_BPV = self.heads(self.fusion(context_BLD, padding_BL, rationales))
        nearest_BP = neighbours.index_BP2K[:, :, 0, 0] if neighbours else torch.full(logits_BPV.shape[:2], -1)
        return Judgement(logits_BPV, rationales.present_BP3[:, 0, 2], risk_logit_B, nearest_BP, states, rows)

    def _rationales(
        self, states: MessageStates, count: int, neighbours: Neighbours | None, live: LiveRationales
    ) -> Rationales:
        shape = (count, len(self.config.rubric.principles), 3)
        state, similarity = states.mean_MH.new_zeros(*shape, self.encoder.size), states.mean_MH.new_zeros(shape)
        present = torch.zeros(shape, dtype=torch.bool, device=state.device)
        if neighbours:
            state[:, :, :2] = self.bank.fetch(neighbours)
            similarity[:, :, :2] = (neighbours.similarity_BP2K * neighbours.weight_BP2K).sum(3)
            present[:, :, :2] = neighbours.index_BP2K[..., 0] >= 0
            if self.training:
                present &= torch.rand(count, 1, 1, device=state.device) > _BANK_DROPOUT
        taught = [row for row, texts in enumerate(live) if texts]
        if self.config.use_rationales and taught:
            live_rows = states.rows(text for row in taught for text in live[row])
            state[taught, :, 2] = states.mean_MH[live_rows].unflatten(0, (len(taught), -1))
            present[taught, :, 2] = True
        return Rationales(state, similarity, present)

    @torch.no_grad()
    def retrieve(self, states: MessageStates, windows: Sequence[Window]) -> Neighbours:
        queries_BH = self._retrieval_keys(states, [window.reply for window in windows])
        return self.bank.retrieve(queries_BH, [window.group for window in windows])

    @torch.no_grad()
    def fill_bank(self, exemplars: Sequence[Exemplar]) -> None:
        """Encode exemplars with the backbone as it now is."""
        if not exemplars:
            self.bank.fill([], self.bank.keys_EH[:0], self.bank.rationales_EH[:0])
            return
        replies, rationales = [one.reply for one in exemplars], [one.rationale for one in exemplars]
        states = self.read(rationales + replies if self._retrieves_with_backbone else rationales)
        self.bank.fill(exemplars, self._retrieval_keys(states, replies), states.mean_MH[states.rows(rationales)])

    @property
    def _retrieves_with_backbone(self) -> bool:
        return self.config.retriever == self.config.backbone

    def _retrieval_keys(self, states: MessageStates, replies: Sequence[str]) -> Tensor:
        if self._retrieves_with_backbone:
            return normalize(states.mean_MH[states.rows(replies)])
        # Piece by piece, because a Sentence Transformer would cut a long reply short.
        pieces = [split_pieces(reply) for reply in replies]
        vectors = self._retriever.encode([piece for some in pieces for piece in some], convert_to_tensor=True)
        means = [some.mean(0) for some in vectors.split([len(some) for some in pieces])]
        return normalize(torch.stack(means).float().to(self.encoder.device))

    @cached_property
    def _retriever(self) -> Any:
        # A cached property is no submodule, so the retriever is neither trained nor saved.
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(local_folder(self.config.retriever)), device=str(self.encoder.device))
