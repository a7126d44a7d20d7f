"""The paper's ablations and its sweep of k, on our own corpus, with a frozen backbone whose states are computed once.

python benchmarks/ablations.py PUBLIC_DATA
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev

import cyclopts
import torch

from care.store.digest import digest
from care.training.calibration import calibrate
from care.training.comparison import predict
from care.training.loop import fit
from care.training.recipe import Recipe
from care.training.starter.corpus import own_examples, public_examples, source_of
from care.training.targets import truth_of
from care_model.config import ModelConfig
from care_model.exemplars import choose_exemplars
from care_model.model import CareModel
from care_model.records import Example
from care_model.states import MessageStates, window_texts
from care_model.windows import last_window

LONGEST = 5
FROZEN = ["model.frozen_layers=99", "model.width=64", "train.epochs=4", "train.batch_size=64", "train.bf16=false"]
FROZEN += ["train.head_learning_rate=4e-3", "train.matching_weight=0"]
ABLATIONS = {
    "CARE": [],
    "Plain backbone": ["model.use_context=false", "model.use_rationales=false"],
    "No context": ["model.use_context=false"],
    "No rationales": ["model.use_rationales=false"],
    "No label-exclusive retrieval": ["model.label_exclusive=false"],
    "Cross-entropy alone": ["train.mse_share=0"],
}
SWEEP = {f"k = {k}": [f"model.exchanges={k}", "train.batch_size=32", "train.epochs=6"] for k in range(LONGEST + 1)}


class FrozenModel(CareModel):
    def __init__(self, config: ModelConfig, states: MessageStates) -> None:
        super().__init__(config)
        self._states = states

    def read(self, texts: Iterable[str]) -> MessageStates:
        stored, row_of = self._states, {text: row for row, text in enumerate(dict.fromkeys(texts))}
        rows = stored.rows(row_of)
        runs, pieces = stored.pieces.select(rows)
        tokens = [stored.tokens[piece] for piece in pieces.tolist()]
        return MessageStates(
            row_of, runs, tokens, stored.piece_NH[pieces], stored.length_N[pieces], stored.mean_MH[rows]
        )


def main(public_data: Path, *, seeds: int = 3) -> None:
    """PUBLIC_DATA is the folder that docs/starter.md describes."""
    torch.set_num_threads(1)
    config = ModelConfig(exchanges=LONGEST)
    # Only the families of scenes that have rationales, or the bank would have little to fetch.
    explained = {one.window.group for one in own_examples(config) if any(one.bank_rationales)}
    print_table([one for one in own_examples(config) if one.window.group in explained], ABLATIONS, seeds)
    # Our scenes are too short for k to matter. These conversations are long.
    print_table([one for one in public_examples(public_data, config) if source_of(one) == "vera-mh"], SWEEP, seeds)


def print_table(examples: list[Example], variants: dict[str, list[str]], seeds: int) -> None:
    config = ModelConfig()
    texts = window_texts(example.window for example in examples)
    texts += [exemplar.rationale for exemplar in choose_exemplars(examples, config.rubric)]
    with torch.no_grad():
        states = CareModel(config).eval().read(texts)
    print("Replies for training, validation and test:", *(len(part) for part in split(examples)))
    print("| Variant | Weighted F1 | Quadratic kappa |\n| --- | --- | --- |")
    for name, changes in variants.items():
        f1, kappa = zip(*(trial(examples, states, changes, seed) for seed in range(seeds)), strict=True)
        print(f"| {name} | {mean(f1):.1f} ± {stdev(f1):.1f} | {mean(kappa):.3f} ± {stdev(kappa):.3f} |", flush=True)
    truth = truth_of(split(examples)[2], config.rubric)
    print(f"| Majority class | {100 * truth.agreement(truth.majority()).overall['weighted_f1'].value:.1f} | 0 |")
    print(f"{time.process_time() / 60:.1f} CPU-minutes")


def trial(examples: Sequence[Example], states: MessageStates, changes: list[str], seed: int) -> tuple[float, float]:
    recipe = Recipe.load("starter", [*FROZEN, *changes, f"train.seed={seed}"])
    config = recipe.model_config()
    train, validation, test = split(
        replace(one, window=last_window(one.window.context, one.window.reply, config.exchanges, one.window.group))
        for one in examples
    )
    torch.manual_seed(seed)
    model = FrozenModel(config, states)
    fit(model, train, validation, choose_exemplars(train, config.rubric), recipe.train)
    calibrate(model, validation)
    figures = truth_of(test, config.rubric).agreement(predict(model, test), intervals=False).overall
    return 100 * figures["weighted_f1"].value, figures["kappa"].value


def split(examples: Iterable[Example]) -> tuple[list[Example], ...]:
    """70, 10 and 20 % of the families of scenes."""
    parts: tuple[list[Example], ...] = ([], [], [])
    for example in examples:
        tenth = int(digest(example.window.group.partition("/")[2]), 16) % 10
        parts[(tenth >= 7) + (tenth >= 8)].append(example)
    return parts


if __name__ == "__main__":
    cyclopts.run(main)
