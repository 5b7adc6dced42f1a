"""An evaluation and a decision rule as sentences and tables."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from indb.core.options import flag
from indb.core.sections import Cell, Section, Verbatim, counted, figure
from indb.data.columns.levels import shown_levels
from indb.data.columns.target import Target
from indb.evaluation.baselines import best_baseline, failed_measure, is_clearly_better
from indb.evaluation.results import MEASURES, Evaluation, Figures, Interval, TuningTrial
from indb.model.decision import DecisionRule

ROWS_BY_METHOD = {
    "table": "rows",
    "training rows": "rows that may include training rows",
    "reference rows": "rows that it may have trained on",
    "holdout": "held-out rows",
    "validation": "validation rows",
    "test": "test rows",
    "recalibration": "rows that it was recalibrated on",
    "repeated holdout": "rows of {} random holdouts",
    "cross-validation": "rows in {} folds of cross-validation",
    "leave-one-out": "rows, each left out in turn",
    "bootstrap": "rows left out of {} bootstrap samples, by the .632+ estimate",
    "jackknife": "rows, by the jackknife of {} blocks",
}
BRIEF_FOR_TWO = ("accuracy", "auc", "gini", "precision", "recall", "f1", "cost")
BRIEF_FOR_OTHERS = ("accuracy", "auc", "macro_f1", "kappa", "cost", "mae", "rmse", "r2")
MAX_CLASSES_SHOWN = 8
ALMOST_NEVER = 0.2
"""A class is almost never predicted if its predictions number less than this share of its rows."""


def measured_rows(evaluation: Evaluation) -> str:
    rows = f"{evaluation.rows:,} {ROWS_BY_METHOD[evaluation.method].format(len(evaluation.folds))}"
    return f"{rows}, by the model before its refit" if evaluation.is_before_refit else rows


def quality_title(evaluation: Evaluation) -> str:
    title, positive = f"Quality on {measured_rows(evaluation)}", evaluation.positive
    return title if positive is None else f"{title} (positive class: {shown_levels([positive])[0]})"


def baseline_rows(evaluation: Evaluation) -> list[tuple[str, Figures]]:
    """Return the name and the figures of each rule that ignores the columns."""
    rows = [("baseline", evaluation.baseline)]
    if evaluation.cheapest_label is not None and evaluation.cheapest != evaluation.baseline:
        rows.append((f"always predict {shown_levels([evaluation.cheapest_label])[0]}", evaluation.cheapest))
    return rows


def baseline_line(evaluation: Evaluation) -> str:
    return f"The baseline always predicts the {'commonest class' if evaluation.labels else 'mean'}."


def baseline_cells(evaluation: Evaluation, names: Sequence[str]) -> list[list[Cell]]:
    return [[rule, *figure_cells(figures, names)] for rule, figures in baseline_rows(evaluation)]


def leak_lines(names: Sequence[str], target: str) -> list[str]:
    return [
        f"Likely leak: {name} all but determines {target}. If it is not known beforehand, "
        f"fit with --exclude {shlex.quote(name)}."
        for name in names
    ]


def verdict_lines(evaluation: Evaluation | None, subject: str = "This model") -> list[str]:
    """Write a warning, unless the model is clearly better than the baseline."""
    name = evaluation and failed_measure(evaluation)
    if not evaluation or not name:
        return []
    value, baseline = evaluation.metrics[name] or 0.0, best_baseline(evaluation, name) or 0.0
    guess = "the commonest class" if evaluation.labels else "the mean"
    if name == "cost" and evaluation.cheapest_label is not None:
        [guess] = shown_levels([evaluation.cheapest_label])
    figures = f"{MEASURES[name].title} {shown(name, value)} against {shown(name, baseline)} for always predicting {guess}"
    if MEASURES[name].better * (value - baseline) > 1e-9:
        figures += f", a gap that chance could explain on {counted(evaluation.rows, 'row')}"
    if name == "cost" and is_clearly_better(evaluation, "auc"):
        auc = shown("auc", evaluation.metrics["auc"])
        return [
            f"{subject} ranks rows better than guessing (AUC {auc}), but its decisions are not clearly cheaper "
            f"than the baseline: {figures}.",
            "Check the costs, or choose another cutoff (indb decide).",
        ]
    return [
        f"{subject} is no better than the baseline: {figures}.",
        "Try more rows or other columns (indb rank shows what each says), or another algorithm (indb compare).",
    ]


def shown(name: str, value: float | None) -> Verbatim:
    """Format a measure's value. A classifier's all get three decimals, so that they line up."""
    in_target_units = name in ("mae", "rmse", "bias", "cost")
    return Verbatim("" if value is None else figure(value) if in_target_units else f"{value:z.3f}")


def figure_cells(figures: Figures, names: Sequence[str]) -> list[Cell]:
    return [shown(name, figures.get(name)) for name in names]


def titles(names: Sequence[str]) -> list[str]:
    return [MEASURES[name].title for name in names]


def interval_cell(name: str, interval: Interval | None) -> Verbatim:
    return Verbatim(" to ".join(shown(name, bound) for bound in interval or ()))


def main_measures(evaluation: Evaluation, with_gini: bool = False) -> list[str]:
    wanted = BRIEF_FOR_TWO if len(evaluation.labels) == 2 else BRIEF_FOR_OTHERS
    return [name for name in wanted if name in evaluation.metrics and (with_gini or name != "gini")]


def brief_sections(evaluation: Evaluation, with_gini: bool = False) -> list[Section]:
    names, intervals = main_measures(evaluation, with_gini), evaluation.intervals.items()
    rows: list[list[Cell]] = [
        ["this model", *figure_cells(evaluation.metrics, names)],
        ["95% interval, from", *figure_cells({name: low for name, (low, _) in intervals}, names)],
        ["95% interval, to", *figure_cells({name: high for name, (_, high) in intervals}, names)],
        *baseline_cells(evaluation, names),
    ]
    quality = Section(quality_title(evaluation), [baseline_line(evaluation)], ["", *titles(names)], rows)
    return [quality, *group_sections(evaluation, 8), *confusion_sections(evaluation)]


def full_sections(evaluation: Evaluation, components: Mapping[str, Figures] = {}) -> list[Section]:
    by_class = confusion_sections(evaluation) + class_sections(evaluation)
    return [measures_section(evaluation, components), *group_sections(evaluation), *by_class]


def group_sections(evaluation: Evaluation, max_groups: int = 200) -> list[Section]:
    if not (groups := evaluation.groups[:max_groups]):
        return []
    names, title = list(groups[0].metrics), "Quality by group"
    if len(groups) < len(evaluation.groups):
        title += f" (the largest {max_groups} of {len(evaluation.groups):,}; indb.group_metrics has all)"
    labels = ["NULL" if each.value is None else shown_levels([each.value])[0] for each in groups]
    labelled = zip(labels, groups, strict=True)
    rows = [[label, each.rows, *figure_cells(each.metrics, names)] for label, each in labelled]
    return [Section(title, header=["group", "rows", *titles(names)], rows=rows)]


def measures_section(evaluation: Evaluation, components: Mapping[str, Figures] = {}) -> Section:
    """Return the table of all measures. `components` are further columns of figures, by heading."""
    about = [baseline_line(evaluation)]
    about += ["The spread is the standard deviation from fit to fit."] * bool(
        evaluation.spread and not components
    )
    others: dict[str, Mapping[str, float | None]] = {**(components or {"spread": evaluation.spread})}
    others |= dict(baseline_rows(evaluation))
    others = {heading: figures for heading, figures in others.items() if figures}
    rows: list[list[Cell]] = []
    for name, value in evaluation.metrics.items():
        if name != "tpr":
            title = "recall (TPR)" if name == "recall" else MEASURES[name].title
            interval = interval_cell(name, evaluation.intervals.get(name))
            compared = [shown(name, figures.get(name)) for figures in others.values()]
            rows.append([title, shown(name, value), interval, *compared])
    return Section(quality_title(evaluation), about, ["", "value", "95% interval", *others], rows)


def size_cell(weight: float) -> Cell:
    return int(weight) if weight.is_integer() else weight


def confusion_sections(evaluation: Evaluation, max_classes: int = MAX_CLASSES_SHOWN) -> list[Section]:
    labels = shown_levels(evaluation.labels) if evaluation.confusion else []
    if len(labels) > max_classes:
        return [Section(lines=[f"The confusion matrix of {len(labels)} classes is in indb.confusion."])]
    rows = [[label, *map(size_cell, row)] for label, row in zip(labels, evaluation.confusion, strict=True)]
    return [Section(header=["actual \\ predicted", *labels], rows=rows)] if labels else []


def class_sections(evaluation: Evaluation) -> list[Section]:
    if not evaluation.per_class:
        return []
    names = [name for name in evaluation.per_class[0] if name != "tpr"]
    by_class = zip(shown_levels(evaluation.labels), evaluation.confusion, evaluation.per_class, strict=True)
    rows = [[label, size_cell(sum(row)), *figure_cells(figures, names)] for label, row, figures in by_class]
    return [Section("By class", header=["class", "rows", *titles(names)], rows=rows)]


def rule_lines(rule: DecisionRule, target: Target | None) -> list[str]:
    """Describe a decision rule in words, or return nothing for the default rule."""
    if target is None:
        return []
    labels = shown_levels(target.labels)
    if rule.points is not None:
        chance = f"where its probability is above {rule.threshold:.3g}"
        return [f"It predicts {labels[rule.positive]} below {rule.points:.10g} points, {chance}."]
    if rule.threshold is not None:
        return [f"It predicts {labels[rule.positive]} when its probability is at least {rule.threshold:g}."]
    if rule.cost_columns:
        means = " and ".join(f"{each.feature.name} {figure(each.mean)}" for each in rule.cost_columns)
        [average] = rule_lines(DecisionRule(costs=rule.costs), target)
        return [f"{average} That is for an average row, with {means}. Each row's own costs decide its class."]
    if len(rule.costs or rule.weights) == 2:
        missed, mistaken = (
            rule.costs[index][1 - index] - rule.costs[index][index] if rule.costs else rule.weights[index]
            for index in (target.positive, 1 - target.positive)
        )
        label = labels[target.positive]
        if min(missed, mistaken) > 0:
            cut = mistaken / (missed + mistaken)
            if rule.costs:
                return [f"By the costs, it predicts {label} when its probability is above {cut:.3g}."]
            return [
                f"It predicts {label} when its probability is above {cut:.3g}, because the classes were reweighted."
            ]
    aim = "least expected cost" if rule.costs else "greatest weighted probability"
    return [f"It predicts the class of {aim}."] if rule.costs or rule.weights else []


def decision_text(rule: DecisionRule, target: Target | None) -> str:
    """Describe any decision rule, including the default one. The text is empty for a model without classes."""
    default = "It predicts the likeliest class." if target and target.classes else ""
    return " ".join(rule_lines(rule, target)) or default


def rare_class_lines(evaluation: Evaluation) -> list[str]:
    """If the positive class is hardly ever predicted, say so, and what a lower cutoff would give."""
    curve = evaluation.curve
    if curve is None:
        return []
    index, confusion = evaluation.labels.index(curve.label), np.array(evaluation.confusion)
    predicted, actual = confusion[:, index].sum(), confusion[index].sum()
    if predicted >= ALMOST_NEVER * actual:
        return []
    label, point = shown_levels([curve.label])[0], int(curve.f1.argmax())
    how_often = "almost never" if predicted else "never"
    seen = f"It {how_often} predicts {label}, the class of {actual / confusion.sum():.1%} of the rows."
    if curve.share[point] == 1 or curve.f1[point] <= (evaluation.metrics["f1"] or 0):
        return [f"{seen} No other cutoff does better."]
    return [
        f"{seen} A cutoff of {curve.thresholds[point]:.2g} would give recall {curve.recall[point]:.2f} and "
        f"precision {curve.precision[point]:.2f}. To use it, run indb decide with --threshold f1, or with your --costs."
    ]


def settings_text(settings: dict[str, Any]) -> str:
    values = {name: f"{each:.6g}" if isinstance(each, float) else each for name, each in settings.items()}
    parts = [flag(name) if value is True else f"{flag(name)} {value}" for name, value in values.items()]
    return " ".join(parts) or "no change"


def trials_section(trials: Sequence[TuningTrial]) -> Section:
    rows: list[list[Cell]] = [
        [settings_text(trial.settings), trial.value, "chosen" if trial.chosen else ""] for trial in trials
    ]
    return Section("Tuning, on validation rows", [], ["settings", *titles([trials[0].metric]), ""], rows)


def skipped_lines(skipped: Mapping[str, int]) -> list[str]:
    return [f"Skipped {counted(rows, 'row')} with {reason}." for reason, rows in skipped.items()]
