"""The sampling error of measures on rows that belong to entities, such as a customer's loans, or that share a day.

A measure is written as a sum of means, to which each row adds a small deviation. Adding up each entity's deviations
before they are squared gives the cluster-robust variance. For AUC, that is Obuchowski's extension of DeLong's method.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from indb.evaluation.intervals import UPPER_TAIL, Z
from indb.evaluation.scored import ENTITY, FOLD, TIME, ScoredRows
from indb.sqlgen import expr as q

MAX_RANKED_CLASSES = 12
MIN_VARIANCE = 1e-24
"""A smaller variance is rounding error, and shows nothing of how alike an entity's rows are."""
MIN_TIMES = 10
TIMES_LEVEL = 0.001
"""The rows of one time count as a cluster if they are more alike in some measure than chance explains at this level."""

_PART, _SIZE = q.column("part"), q.column("size")


class Mean(NamedTuple):
    """The weighted mean of a value, among the rows that meet a condition. The value should be of the order of 1."""

    value: q.Expr
    among: q.Expr | None = None


class SamplingError(NamedTuple):
    variance: float
    design_effect: float
    """The variance, divided by what it would be if the rows were independent."""


class _Squares(NamedTuple):
    """The sums of one measure's squared deviations. `most` is the variance if each cluster's rows were all alike."""

    clusters: int
    together: float
    fourth_powers: float
    apart: float
    most: float

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom, which are few if a few clusters carry most of the variance."""
        scatter = max(self.fourth_powers / max(self.together**2, 1e-300) - 1 / self.clusters, 1e-12)
        return min(2 / scatter, self.clusters - 1)


def auc_means(scored: ScoredRows, indexes: Sequence[int]) -> list[Mean]:
    """Return the means that the classes' average AUC varies with: of the share of opposite rows that each row beats."""
    folds, indexes, means = [FOLD] if scored.folds else [], indexes[:MAX_RANKED_CLASSES], []
    for index in indexes:
        score, is_class = scored.scores[index], scored.is_class(index)
        for side, order in ((is_class, score), (q.negated(is_class), q.descending(score))):
            opposite = q.sum_of(q.when(side, 0.0, scored.weight))
            beaten = q.sub(q.over(opposite, folds, [order]), q.mul(q.over(opposite, [*folds, score]), 0.5))
            share = q.div(beaten, q.greatest(q.over(opposite, folds), 1e-100))
            means.append(Mean(q.div(share, float(len(indexes))), side))
    return means


def design_effects(scored: ScoredRows, measures: Mapping[str, Sequence[Mean]]) -> dict[str, float]:
    """Return the design effect of each measure that has one, for rows that have entities or times, and no folds."""
    [errors] = sampling_errors(scored, measures)
    return {name: each.design_effect for name, each in errors.items()}


def sampling_errors(
    scored: ScoredRows, measures: Mapping[str, Sequence[Mean]]
) -> list[dict[str, SamplingError]]:
    """Return, for each fold, the error of each measure that varies from row to row. No ENTITY may be NULL.

    It is the larger of the errors by entity and by time. A fold has none if its rows are independent.
    """
    found: list[dict[str, SamplingError]] = [{} for _ in range(scored.folds or 1)]
    for cluster in [ENTITY] * scored.has_entities + [TIME] * scored.has_times:
        for fold, squares in _squares(scored, measures, cluster).items():
            if cluster is ENTITY or any(map(_are_times_alike, squares.values())):
                errors = found[fold - 1]
                for name, error in zip(squares, map(_error, squares.values()), strict=True):
                    errors[name] = max(error, errors.get(name, error))
    return found


def _are_times_alike(squares: _Squares) -> bool:
    if squares.clusters < MIN_TIMES or squares.together <= squares.apart:
        return False
    from scipy.special import chdtrc

    return bool(chdtrc(squares.freedom, squares.freedom * squares.together / squares.apart) < TIMES_LEVEL)


def _squares(
    scored: ScoredRows, measures: Mapping[str, Sequence[Mean]], cluster: q.Expr
) -> dict[int, dict[str, _Squares]]:
    deviations = [q.column(f"deviation{index}") for index in range(len(measures))]
    by_entity, totals = [_PART, q.named(q.count(), _SIZE.name)], list[q.Expr]()
    for deviation in deviations:
        together, apart = q.column(f"{deviation.name}_together"), q.column(f"{deviation.name}_apart")
        by_entity.append(q.named(_square(q.sum_of(deviation)), together.name))
        by_entity.append(q.named(q.sum_of(_square(deviation)), apart.name))
        totals += map(q.sum_of, (together, q.mul(together, together), apart, q.mul(apart, _SIZE)))
    rows = _deviations(scored, dict(zip(deviations, measures.values(), strict=True)), cluster)
    entities = q.select(by_entity, rows, group_by=[_PART, cluster])
    found: dict[int, dict[str, _Squares]] = {}
    for fold, count, *sums in scored.engine.rows(
        q.select([_PART, q.count(), *totals], entities, group_by=[_PART])
    ):
        for index, name in enumerate(measures):
            own = [float(each) for each in sums[4 * index : 4 * index + 4]]
            if own[2] > MIN_VARIANCE:
                found.setdefault(fold, {})[name] = _Squares(count, *own)
    return found


def _square(value: q.Expr) -> q.Expr:
    return q.call("POWER", q.greatest(q.call("ABS", value), 1e-40), 2)  # PostgreSQL refuses an underflow


def _deviations(scored: ScoredRows, measures: Mapping[q.Expr, Sequence[Mean]], cluster: q.Expr) -> q.Source:
    """Select what each row adds to the error of each measure, under the given column's name."""
    columns, deviations = [cluster, q.named(FOLD if scored.folds else q.literal(1), _PART.name)], []
    for deviation, means in measures.items():
        terms = []
        for mean in means:
            value, weight = q.column(f"value{len(columns)}"), q.column(f"weight{len(columns)}")
            own_weight = scored.weight if mean.among is None else q.when(mean.among, scored.weight, 0.0)
            columns += [q.named(q.cast(mean.value, "DOUBLE"), value.name)]
            columns += [q.named(q.cast(own_weight, "DOUBLE"), weight.name)]
            total = q.greatest(q.over(q.sum_of(weight), [_PART]), 1e-100)
            average = q.div(q.over(q.sum_of(q.mul(weight, value)), [_PART]), total)
            terms.append(q.mul(q.div(weight, total), q.sub(value, average)))
        deviations.append(q.named(q.total(terms), deviation.name))
    return q.select([cluster, _PART, *deviations], q.select(columns, scored.source))


def _error(squares: _Squares) -> SamplingError:
    from scipy.special import stdtrit

    entities, together, _, apart, most = squares
    variance = most
    if entities > 1:
        widening = float(stdtrit(squares.freedom, UPPER_TAIL)) / Z
        variance = min(max(together * entities / (entities - 1) * widening**2, apart), most)
    return SamplingError(variance, variance / apart)
