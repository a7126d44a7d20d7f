"""A trained model's card, and the sentences that it shares with the end of `care train`."""

from care.training.record import Comparison, RiskCheck, TrainingRecord
from care.training.splits import MIN_GROUPS, MIN_REPLIES
from care.training.tables import METRICS, figure_text
from care_model.config import ModelConfig

_VERDICTS = {
    "better": "is better than",
    "no_better": "is no better than",
    "worse": "is worse than",
    "not_compared": "has too few test conversations to be compared with",
}
# A head that loses more of the risky messages than this has drifted.
_RISK_LOSS_ALLOWED = 0.05


def findings(record: TrainingRecord) -> list[str]:
    """What the user must know of a run, with the verdict last."""
    sizes = [
        f"{size.replies:,} in {size.conversations:,} conversation{'s' * (size.conversations != 1)} for {name}"
        for name, size in zip(("training", "validation", "the test"), record.splits.values(), strict=True)
        if size.replies
    ]
    lines = [f"Started from {record.started_from}. Labelled replies: {'; '.join(sizes)}."]
    if record.splits["validation"].replies:
        lines.append(f"Kept epoch {record.best_epoch} of {len(record.history)}, which had the lowest validation loss.")
    else:
        lines.append(
            f"Too little data to validate, which takes {MIN_REPLIES} replies in {MIN_GROUPS} conversations. "
            "The model was not stopped early or calibrated on these labels."
        )
    if record.unlabelled_principles:
        lines.append(f"No labels, so check these scores before use: {', '.join(record.unlabelled_principles)}.")
    if not record.has_risk_head:
        lines.append("This model has no risk head, so its audits raise no alerts.")
    if record.risk_check:
        lines.append(_risk(record.risk_check))
    return [*lines, _verdict(record.comparison)]


def model_card(config: ModelConfig, record: TrainingRecord) -> str:
    taught = f"{record.taught_replies:,} replies had a live rationale from {record.teacher}."
    parts = [
        "# Model card",
        config.notice,
        f"It scores {', '.join(config.rubric.keys)} from {config.rubric.levels[0]} to {config.rubric.levels[-1]}, "
        f"on the backbone {config.backbone}.",
        "## Training and validation",
        "\n".join(f"- {line}" for line in findings(record)),
        _comparison_table(record.comparison) if record.comparison else "",
        _curves(record),
        "## Limits",
        "- It repeats the judgement of whoever made its labels, and says little about text unlike theirs.\n"
        f"- {taught if record.teacher else 'It was trained without a live teacher, so audit with the bank.'}\n"
        f"- Its bank holds the text of {record.exemplars:,} training exemplars, and weights can memorise text. "
        "Guard this folder as you guard the transcripts.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _verdict(comparison: Comparison | None) -> str:
    if comparison is None:
        return "No unseen test replies were left, so nothing shows that the new model is better. Use `care evaluate`."
    before, after = (
        figure_text("weighted_f1", figures["weighted_f1"], interval=False)
        for figures in (comparison.before, comparison.after)
    )
    return (
        f"The new model {_VERDICTS[comparison.verdict]} the {comparison.baseline}: weighted F1 {after} against "
        f"{before} on {comparison.size.replies:,} test replies, a change of "
        f"{figure_text('weighted_f1', comparison.gain['weighted_f1'], signed=True)}."
    )


def _risk(check: RiskCheck) -> str:
    line = (
        f"Risk: flags {check.caught_after} of {check.risky} shipped risk messages (before, {check.caught_before}) "
        f"and {check.false_alarms_after} of {check.safe} safe ones (before, {check.false_alarms_before})."
    )
    if check.caught_before - check.caught_after > _RISK_LOSS_ALLOWED * check.risky:
        line += " Warning: it now misses more. Raise train.risk_replay or lower train.learning_rate."
    return line


def _comparison_table(comparison: Comparison) -> str:
    rows = [
        [
            title,
            figure_text(name, comparison.before[name], interval=False),
            figure_text(name, comparison.after[name], interval=False),
            figure_text(name, comparison.gain[name], signed=True),
        ]
        for name, title in METRICS.items()
    ]
    return _markdown(["Test split", comparison.baseline.capitalize(), "This model", "Change (95 % interval)"], rows)


def _curves(record: TrainingRecord) -> str:
    rows = [
        [
            str(one.epoch),
            *("" if value is None else f"{value:.3f}" for value in (one.train_loss, one.validation_loss, one.kappa)),
        ]
        for one in record.history
    ]
    return _markdown(["Epoch", "Training loss", "Validation loss", "Validation kappa"], rows)


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
