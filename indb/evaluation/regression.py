"""Measuring predicted numbers, in two passes: the second needs the mean and the scale that the first finds."""

import math
from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.data.columns.target import MAX_TARGET
from indb.evaluation.intervals import mean_margin
from indb.evaluation.results import Evaluation, Figures, Interval, Residuals
from indb.evaluation.sampling_error import Mean, design_effects
from indb.evaluation.scored import ACTUAL, FOLD, PREDICTED, ScoredRows
from indb.evaluation.summaries.deciles import measure_deciles
from indb.sqlgen import expr as q

GRID = 24
REACH = 4
"""The grid of residuals spans this many times the RMSE on each side of 0."""

_ACTUAL, _PREDICTED = q.cast(ACTUAL, "DOUBLE"), q.cast(PREDICTED, "DOUBLE")
_RESIDUAL = q.sub(_ACTUAL, _PREDICTED)


def _aggregate(scored: ScoredRows, keys: dict[str, q.Expr], figures: dict[str, q.Expr]) -> dict[str, Floats]:
    """Aggregate the rows by fold (as `part`) and by `keys`. Return each key and figure as an array, by name."""
    keys = {"part": FOLD if scored.folds else q.literal(1), **keys}
    inputs = [ACTUAL, PREDICTED, q.named(scored.weight, "weight")]
    rows = q.select([*inputs, *map(q.named, keys.values(), keys)], scored.source)
    groups = [q.column(name) for name in keys]
    columns = [q.named(q.cast(each, "DOUBLE"), name) for name, each in figures.items()]
    found = scored.engine.arrays(q.select([*groups, *columns], rows, group_by=groups))
    return {name: each.astype(float) for name, each in zip([*keys, *figures], found, strict=True)}


def _sums(scored: ScoredRows, **terms: q.Expr) -> dict[str, q.Expr]:
    return {name: q.sum_of(scored.weighed(term)) for name, term in terms.items()}


def _first_pass(scored: ScoredRows) -> dict[str, Floats]:
    # Bounding keeps the squares finite, so that the check below is reached on every engine.
    residual = q.least(q.greatest(_RESIDUAL, -10 * MAX_TARGET), 10 * MAX_TARGET)
    figures = _sums(
        scored,
        total=q.literal(1.0),
        squared_weights=scored.weight,
        actuals=_ACTUAL,
        residuals=residual,
        absolute=q.call("ABS", residual),
        squared=q.mul(residual, residual),
    )
    for name, value in (("actual", _ACTUAL), ("predicted", _PREDICTED)):
        figures |= {f"min_{name}": q.min_of(value), f"max_{name}": q.max_of(value)}
    found = _aggregate(scored, {}, {"row_count": q.count(), **figures})
    largest = max(np.abs(each).max() for name, each in found.items() if name.startswith(("min_", "max_")))
    if not largest <= 2 * MAX_TARGET:
        cause = f'"{scored.target.name}" or its prediction reaches {largest:g}, which is too large to square.'
        raise DataError(cause, "Rescale it, or leave such rows out with --where.")
    return found


def _edges(low: float, high: float) -> Floats:
    margin = 0.0 if high - low > 1e-9 * abs(high) + 1e-100 else max(1e-6 * abs(high), 0.5)
    return np.linspace(low - margin, high + margin, GRID + 1)


def _cell(value: q.Expr, edges: Floats) -> q.Expr:
    index = q.div(q.sub(value, float(edges[0])), float(edges[1] - edges[0]))
    return q.cast(q.floor(q.least(q.greatest(index, 0.0), GRID - 1.0)), "INTEGER")


def _figures(variance: float, bias: float, mae: float, mse: float) -> Figures:
    return {"mae": mae, "rmse": math.sqrt(mse), "r2": 1 - mse / variance if variance else None, "bias": bias}


def measure_numbers(scored: ScoredRows, method: str, ranked: bool, curves: bool) -> Evaluation:
    first = _first_pass(scored)
    total = float(first["total"].sum())
    mean, rmse = float(first["actuals"].sum()) / total, math.sqrt(first["squared"].sum() / total)
    across = _edges(first["min_predicted"].min(), first["max_predicted"].max())
    up = _edges(-REACH * rmse, REACH * rmse)
    deviation, relative = q.sub(_ACTUAL, mean), q.div(_RESIDUAL, rmse or 1.0)
    learned = scored.learned_baselines()
    guesses = [mean] * (scored.folds or 1) if learned is None else learned[:, 0].tolist()
    guess = scored.engine.dialect.lookup(q.sub(q.column("part"), 1), guesses) if scored.folds else guesses[0]
    miss = q.sub(_ACTUAL, guess)  # the baseline's residual
    span = float(first["max_actual"].max() - first["min_actual"].min()) or 1.0

    def square(value: q.Expr) -> q.Expr:
        return q.call("POWER", q.greatest(q.call("ABS", value), 1e-20), 2)

    errors, spreads = square(relative), square(q.div(deviation, span))
    terms = _sums(
        scored,
        total=q.literal(1.0),
        deviations=deviation,
        squared=q.mul(deviation, deviation),
        misses=miss,
        absolute_misses=q.call("ABS", miss),
        squared_misses=q.mul(miss, miss),
        errors_squared=q.mul(errors, errors),
        errors_by_spreads=q.mul(errors, spreads),
        spreads_squared=q.mul(spreads, spreads),
    )
    grid_keys = {"across": _cell(_PREDICTED, across), "up": _cell(_RESIDUAL, up)} if curves else {}
    second = _aggregate(scored, grid_keys, terms)

    def figures(fold: int | None) -> tuple[Figures, float]:
        """Return a fold's measures, or those of all folds, and the variance of the actual values."""
        own, more = (
            {name: each[(found["part"] == fold) | (fold is None)] for name, each in found.items()}
            for found in (first, second)
        )
        size = float(own["total"].sum())
        if size == 0:
            return {}, 0.0
        varies = own["min_actual"].min() < own["max_actual"].max()
        spread = float(more["squared"].sum() / size - (more["deviations"].sum() / size) ** 2)
        variance = max(spread, 0) if varies else 0.0
        moments = (float(own[name].sum()) / size for name in ("residuals", "absolute", "squared"))
        return _figures(variance, *moments), variance

    metrics, variance = figures(None)
    means = {name: float(each.sum()) / total for name, each in second.items()}
    baseline = _figures(variance, means["misses"], means["absolute_misses"], means["squared_misses"])
    evaluation = Evaluation(method, int(first["row_count"].sum()), metrics, baseline)
    if scored.folds:
        evaluation.folds = [figures(fold + 1)[0] for fold in range(scored.folds)]
    else:
        spread, rows = variance / span / span, total**2 / float(first["squared_weights"].sum())
        if scored.has_entities or scored.has_times:
            values = {"mae": q.call("ABS", relative), "bias": relative, "rmse": errors}
            values |= {"r2": q.sub(errors, q.div(spreads, spread))} if spread else {}
            evaluation.design_effects = design_effects(
                scored, {name: [Mean(each)] for name, each in values.items()}
            )
            scored = replace(scored, design_effects=evaluation.design_effects)
        sizes = {name: rows / scored.design_effect(name) for name in metrics}
        evaluation.intervals = (
            _intervals(evaluation, means, spread, sizes) if min(sizes.values()) > 1.5 else {}
        )
    if curves:
        grid = np.zeros((GRID, GRID))
        np.add.at(grid, (second["across"].astype(int), second["up"].astype(int)), second["total"])
        cells = [(x, y, float(grid[x, y])) for x, y in np.argwhere(grid).tolist()]
        evaluation.residuals = Residuals(across.tolist(), up.tolist(), cells)
        evaluation.deciles = measure_deciles(scored)
    return evaluation


def _intervals(
    evaluation: Evaluation, means: dict[str, float], spread: float, rows: dict[str, float]
) -> dict[str, Interval]:
    """Return the 95% intervals. In `means`, "errors" are squared residuals scaled to a mean of 1, and "spreads" are the
    actual values' squared deviations, whose mean is `spread`. `rows` has each measure's effective number of rows."""
    metrics = evaluation.metrics
    squared = (metrics["rmse"] or 0.0) ** 2
    margins = {name: mean_margin(metrics[name] or 0.0, squared, rows[name]) for name in ("mae", "bias")}
    intervals = {name: evaluation.around(name, margin) for name, margin in margins.items()}
    margin = mean_margin(1.0, means["errors_squared"], rows["rmse"])
    intervals["rmse"] = math.sqrt(squared * max(1 - margin, 0)), math.sqrt(squared * (1 + margin))
    if metrics["r2"] is not None and spread:
        # The delta method: R² is a ratio of two means over the same rows, which rise and fall together.
        covariance = means["errors_by_spreads"] / spread
        variance = means["errors_squared"] - 2 * covariance + means["spreads_squared"] / spread**2
        intervals["r2"] = evaluation.around(
            "r2", (1 - metrics["r2"]) * mean_margin(0.0, variance, rows["r2"])
        )
    return intervals
