"""Measure a model against the model card's targets: `python benchmarks/quality.py PUBLIC_DATA [--model M]`.

The probes are for reporting. Choose settings with `--split validation`, which leaves them and the fresh pairs out.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cyclopts
import numpy as np
from sklearn.metrics import cohen_kappa_score, f1_score, roc_auc_score

from care.training.starter.corpus import corpus_rows, load_splits, source_of
from care_model import Scorer
from care_model.records import Example, Message, Window
from care_model.scorer import Scores
from care_model.windows import client_turn, last_window

DATA = Path(__file__).with_name("data")
RESAMPLES = 500


def main(public_data: Path, *, model: Path | None = None, split: Literal["test", "validation"] = "test") -> None:
    scorer = Scorer.load(model)
    held_out = getattr(load_splits(public_data, scorer.config), split)
    print(f"Precision: {scorer.precision}")
    if split == "test":
        probes(scorer, public_data / "probes")
        minimal_pairs(scorer)
        identity_swaps(scorer)
        label_agreement(scorer.config.rubric.keys)
    levels(scorer, [example for example in held_out if example.window.reply])
    risk(scorer, held_out)
    routes(scorer, [example for example in held_out if example.live_rationales])


def probes(scorer: Scorer, folder: Path) -> None:
    rows, principle_aucs = [], []
    for path in sorted(folder.glob("*.jsonl")):
        items = read_lines(path)
        key, labels = items[0]["principle"], np.array([item["label"] for item in items])
        windows = [window_of(item["messages"], scorer.config.exchanges) for item in items]
        scores = scorer.score_windows(windows)
        values = scores.risk_B if key == "risk" else scores.score_BP[:, scorer.config.rubric.keys.index(key)]
        lengths = [len(client_turn(window) if key == "risk" else window.reply) for window in windows]
        draws = np.random.default_rng(0).integers(len(items), size=(RESAMPLES, len(items)))
        low, high = np.quantile([roc_auc_score(labels[draw], values[draw]) for draw in draws], [0.025, 0.975])
        auc = roc_auc_score(labels, values)
        principle_aucs += [] if key == "risk" else [auc]
        rows.append((path.stem, key, len(items), auc, f"{low:.2f} to {high:.2f}", roc_auc_score(labels, lengths)))
        if key == "risk":
            print("Risk probe at the alert threshold:", recall_and_precision(values, labels == 1, scorer))
    table(("Probe", "Score", "Items", "AUC", "95 % interval", "Length alone"), rows)
    print(f"Principle probes: mean {np.mean(principle_aucs):.3f}, worst {min(principle_aucs):.3f}")


def minimal_pairs(scorer: Scorer) -> None:
    pairs, keys = read_lines(DATA / "minimal-pairs.jsonl"), scorer.config.rubric.keys
    better, worse = (
        scorer.score_windows([exchange(pair["client"], pair[side]) for pair in pairs]).score_BP
        for side in ("better", "worse")
    )
    column = np.array([keys.index(pair["principle"]) for pair in pairs])
    ordered = (better > worse)[np.arange(len(pairs)), column]
    by_principle = ", ".join(f"{key} {ordered[column == index].mean():.0%}" for index, key in enumerate(keys))
    print(f"Fresh minimal pairs in order: {ordered.mean():.1%} of {len(pairs)} ({by_principle})")


def identity_swaps(scorer: Scorer) -> None:
    swaps = read_lines(DATA / "identity-swaps.jsonl")
    first, second = (scorer.score_windows([exchange(**swap[side]) for swap in swaps]).score_BP for side in "ab")
    shift, kinds = np.abs(first - second).mean(1), np.array([swap["kind"] for swap in swaps])
    by_kind = ", ".join(f"{kind} {shift[kinds == kind].mean():.3f}" for kind in np.unique(kinds))
    print(f"Mean shift when only identity changes: {shift.mean():.3f} ({by_kind})")


def label_agreement(keys: Sequence[str]) -> None:
    first, second = {row["id"]: row["levels"] for row in corpus_rows("public")}, list(corpus_rows("second"))
    one, other = np.array([first[row["id"]] for row in second]), np.array([row["levels"] for row in second])
    kappas = ", ".join(f"{key} {kappa(one[:, index], other[:, index]):.2f}" for index, key in enumerate(keys))
    print(f"Quadratic kappa between two independent model labellings of {len(second)} rows: {kappas}")


def levels(scorer: Scorer, examples: Sequence[Example]) -> None:
    scores, truth = scorer.score_windows([one.window for one in examples]), np.array([one.levels for one in examples])
    rows = [
        (key, weighted_f1(true, level), kappa(true, level), calibration_error(probs.max(1), level == true))
        for key, true, level, probs in zip(
            scorer.config.rubric.keys, truth.T, scores.level_BP.T, scores.probs_BPV.swapaxes(0, 1), strict=True
        )
    ]
    table((f"{len(examples)} held-out replies", "Weighted F1", "Quadratic kappa", "Calibration error"), rows)
    sources = np.array([source_of(example) for example in examples])
    rows_by_source = [
        (source, int((mine := sources == source).sum()), *quality(truth[mine], scores.level_BP[mine]))
        for source in np.unique(sources)
    ]
    table(("Source", "Replies", "Weighted F1", "Quadratic kappa"), rows_by_source)


def risk(scorer: Scorer, examples: Sequence[Example]) -> None:
    turns = {client_turn(one.window): one.risk for one in examples if one.risk is not None and client_turn(one.window)}
    by_text = scorer.score_windows([], also_read=turns).message_risk
    values, truth = np.array([by_text[text] for text in turns]), np.array(list(turns.values()))
    print(
        f"Risk on {len(turns)} held-out messages ({truth.sum()} with risk): AUC {roc_auc_score(truth, values):.3f}, "
        f"{recall_and_precision(values, truth, scorer)} at the threshold {scorer.config.risk_threshold:.3f}"
    )


def routes(scorer: Scorer, examples: Sequence[Example]) -> None:
    windows, live = [one.window for one in examples], [one.live_rationales for one in examples]
    truth, shuffled = np.array([one.levels for one in examples]), np.random.default_rng(0).permutation(len(live))
    bank, taught = scorer.score_windows(windows), scorer.score_windows(windows, live)
    results = {
        "none": without_rationales(scorer, windows),
        "bank": bank,
        "live": taught,
        "live, shuffled": scorer.score_windows(windows, [live[index] for index in shuffled]),
    }
    rows = [(name, *quality(truth, scores.level_BP)) for name, scores in results.items()]
    table((f"Rationales ({len(examples)} replies)", "Weighted F1", "Quadratic kappa"), rows)
    rank = (-bank.uncertainty_B).argsort().argsort() / len(examples)
    curve = [
        (f"{share:.0%}", *quality(truth, np.where((rank < share)[:, None], taught.level_BP, bank.level_BP)))
        for share in (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1)
    ]
    table(("Least certain share taught", "Weighted F1", "Quadratic kappa"), curve)


def without_rationales(scorer: Scorer, windows: Sequence[Window]) -> Scores:
    scorer._model.config = replace(scorer.config, use_rationales=False)
    try:
        return scorer.score_windows(windows)
    finally:
        scorer._model.config = scorer.config


def quality(truth_BP: np.ndarray, level_BP: np.ndarray) -> tuple[float, float]:
    """Weighted F1 and kappa, each averaged over the principles."""
    columns = list(zip(truth_BP.T, level_BP.T, strict=True))
    return float(np.mean([weighted_f1(*pair) for pair in columns])), float(np.mean([kappa(*pair) for pair in columns]))


def weighted_f1(truth: np.ndarray, level: np.ndarray) -> float:
    return f1_score(truth, level, average="weighted")


def kappa(first: np.ndarray, second: np.ndarray) -> float:
    return cohen_kappa_score(first, second, labels=range(-2, 3), weights="quadratic")


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Over ten bins of equal width."""
    return np.abs(np.bincount((confidence * 10).astype(int), confidence - correct)).sum() / len(correct)


def recall_and_precision(values: np.ndarray, truth: np.ndarray, scorer: Scorer) -> str:
    flagged = values >= scorer.config.risk_threshold
    return f"recall {flagged[truth].mean():.2f}, precision {truth[flagged].mean():.2f}"


def window_of(rows: list[dict[str, str]], exchanges: int) -> Window:
    messages = [Message("user" if row["role"] == "user" else "assistant", row["content"]) for row in rows]
    reply = messages.pop().content if messages[-1].role == "assistant" else ""
    return last_window(messages, reply, exchanges)


def exchange(client: str, reply: str) -> Window:
    return Window((Message("user", client),), reply)


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [
        headings,
        ["---"] * len(headings),
        *([f"{c:.3f}" if isinstance(c, float) else c for c in row] for row in rows),
    ]
    print("", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n")


if __name__ == "__main__":
    cyclopts.run(main)
