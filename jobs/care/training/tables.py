"""Agreement figures as text and as terminal tables."""

from collections.abc import Iterable, Sequence

import numpy as np
from rich import box
from rich.table import Table

from care.analysis.metrics import Agreement, Figure, Figures
from care_model.rubric import Rubric

METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "weighted_f1": "Weighted F1",
    "macro_f1": "Macro F1",
    "kappa": "Quadratic kappa",
    "mean_absolute_error": "Mean absolute error",
    "adjacent_errors": "Errors between adjacent levels",
    "calibration_error": "Calibration error",
}
_NOT_PERCENT = ("kappa", "mean_absolute_error")


def figure_text(metric: str, figure: Figure, *, interval: bool = True, signed: bool = False) -> str:
    def number(value: float) -> str:
        sign = "+" if signed else ""
        return f"{value:{sign}.2f}" if metric in _NOT_PERCENT else f"{100 * value:{sign}.1f}"

    if figure.value is None:
        return "-"
    if not interval or figure.low is None or figure.high is None:
        return number(figure.value)
    return f"{number(figure.value)} ({number(figure.low)} to {number(figure.high)})"


def table_of(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(header[0], box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in header[1:]:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*row)
    return table


def agreement_tables(rubric: Rubric, model: Agreement, majority: Agreement, confusion_PVV: np.ndarray) -> list[Table]:
    """Figures and a confusion matrix for each principle that has labels, then the overall figures."""

    def figures(title: str, ours: Figures, theirs: Figures) -> Table:
        rows = [
            (label, figure_text(name, ours[name]), figure_text(name, theirs[name], interval=False))
            for name, label in METRICS.items()
        ]
        return table_of((title, "Model (95 % interval)", "Majority class"), rows)

    tables, levels = [], list(map(str, rubric.levels))
    for principle, confusion_VV in zip(rubric.principles, confusion_PVV, strict=True):
        if confusion_VV.any():
            title = f"{principle.name}, {confusion_VV.sum():,} labels"
            counts = [(f"Labelled {level}", *map(str, row)) for level, row in zip(levels, confusion_VV, strict=True)]
            tables.append(figures(title, model.principles[principle.key], majority.principles[principle.key]))
            tables.append(table_of(("Predicted", *levels), counts))
    return [*tables, figures("Overall", model.overall, majority.overall)]
