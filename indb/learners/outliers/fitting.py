"""Fitting a model of usual rows, and setting its cutoff from the scores that its own SQL gives them."""

import math

import numpy as np
from sqlglot import exp
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.core.sections import counted
from indb.data.encoding import Encoding
from indb.data.encoding_choice import learn_encoding
from indb.data.training import BaseTraining
from indb.learners.outliers.amounts import with_negative_amounts_far
from indb.learners.outliers.forests import Blend, IsolationForest, ScoreScale
from indb.learners.outliers.groups import find_groups
from indb.learners.outliers.isolation import ForestShape, grow_forest
from indb.learners.outliers.one_class import fit_one_class
from indb.learners.outliers.options import OutlierOptions
from indb.learners.outliers.predictor import MixtureDistance, OutlierCutoff, OutlierFindings, OutlierPredictor
from indb.methods.clustering.em import MixtureSettings, fit_mixture
from indb.methods.clustering.sampling import encoded_sample, random_numbers
from indb.model.scorer import ExtraColumns, scored
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

MIN_ROWS = 10
MAX_COLUMNS = 400
MIN_SCORED, MAX_SCORED = 50_000, 1_000_000
FLAGGED_IN_A_SAMPLE = 1_000
"""The scored sample should have this many flagged rows. The share flagged in all rows is then right to about 3%."""
OTHER_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
EQUAL_WITHIN = 1e-9
MAX_EXCESS = 1.5
"""Rows with equal scores are flagged only if that flags at most this many times the share asked for."""
MIN_RELATIVE_DEVIATION = 0.02
"""A score's deviation is at least this share of its median, so that tiny differences do not look large."""
FULL_FOREST = ForestShape(trees=100, rows_per_tree=256)
BLEND_FOREST = ForestShape(trees=32, rows_per_tree=128)
"""The distance does most of a blend's work. A small forest scores faster, and its export fits ClickHouse."""
WEIGHT, REASON = (q.column(f"{HELPER_PREFIX}{name}") for name in ("weight", "reason"))


def fit_outliers(training: BaseTraining, options: OutlierOptions) -> OutlierPredictor:
    rows, columns = training.rows.count, len(training.features)
    if rows < MIN_ROWS:
        cause = f"There are too few rows ({rows}) to tell what is usual."
        raise DataError(cause, f"Use at least {MIN_ROWS}.")
    if columns > MAX_COLUMNS:
        cause = f"There are {columns:,} columns to compare rows by; the limit is {MAX_COLUMNS}."
        raise DataError(cause, "Choose among them with --features or --exclude.")
    encoding = learn_encoding(training, "robust", keep_far=True)
    fit = {"blend": _fit_blend, "isolation": _fit_isolation, "svm": fit_one_class, "mixture": _fit_mixture}
    with threadpool_limits(1, user_api="blas"):  # the number of threads could change the rounding
        predictor = fit[options.algorithm](training, encoding, options)
    training.engine.progress("Setting the cutoff")
    table = _score_sample(predictor, training, options.share)
    score = _standardise(predictor, training, table) if isinstance(predictor, Blend) else _output("score")
    _set_findings(predictor, training, table, score, options.share)
    return predictor


def _fit_isolation(training: BaseTraining, encoding: Encoding, _: OutlierOptions) -> IsolationForest:
    random, features = random_numbers(training), training.features
    sample = encoded_sample(training, encoding, random)
    forest = grow_forest(sample, encoding, features, training.rows.count, FULL_FOREST, random)
    return IsolationForest(target=None, features=features, forest=forest)


def _fit_blend(training: BaseTraining, encoding: Encoding, options: OutlierOptions) -> Blend:
    random, features, rows = random_numbers(training), training.features, training.rows.count
    sample = encoded_sample(training, encoding, random)
    return Blend(
        target=None,
        features=features,
        forest=grow_forest(sample, encoding, features, rows, BLEND_FOREST, random),
        encoding=with_negative_amounts_far(encoding, training),
        groups=find_groups(sample, encoding, rows, options.odd_share, random),
        isolation_standard=ScoreScale(),
        distance_standard=ScoreScale(),
    )


def _standardise(blend: Blend, training: BaseTraining, table: exp.Table) -> q.Expr:
    """Put the blend's two scores on one scale, and return its score as an expression over the scored table."""
    parts = [_output("isolation_score"), _output("distance_score")]
    *scores, weights = training.engine.arrays(q.select([*parts, WEIGHT], table, order_by=[*parts, WEIGHT]))
    blend.isolation_standard, blend.distance_standard = (_score_scale(each, weights) for each in scores)
    return blend.blended(*parts)


def _score_scale(scores: Floats, weights: Floats) -> ScoreScale:
    """Return the scores' median and deviation. The highest are capped, so that the outliers do not widen the scale."""
    median, cap = np.quantile(scores, [0.5, 0.99], weights=weights, method="inverted_cdf").tolist()
    deviation = math.sqrt(np.average((np.minimum(scores, cap) - median) ** 2, weights=weights))
    spread = max(deviation, MIN_RELATIVE_DEVIATION * median)
    return ScoreScale(round_significant(median, 8), round_significant(spread, 8))


def _fit_mixture(training: BaseTraining, encoding: Encoding, options: OutlierOptions) -> MixtureDistance:
    odd_share, random = options.odd_share, random_numbers(training)
    sample = encoded_sample(training, encoding, random)
    settings = MixtureSettings(options.components, options.covariance, trimmed_share=odd_share)
    mixture = fit_mixture(training, encoding, sample, settings, random).mixture
    # Outliers that resemble each other get a component of their own, which would make them look usual.
    largest, *others = mixture.components
    kept = [each for each in others if each.share > odd_share]
    if dropped := others[len(kept) :]:
        held = sum(each.share for each in dropped)
        training.notes.append(
            f"Left out {counted(len(dropped), 'small Gaussian')} with {held:.2%} of the rows, too few to count as usual."
        )
    mixture.components = [largest, *kept]
    return MixtureDistance(target=None, features=training.features, mixture=mixture)


def _output(name: str) -> exp.Column:
    """Return the column of the scored sample that holds one of the model's outputs."""
    return q.column(f"{HELPER_PREFIX}output_{name}")


def _score_sample(predictor: OutlierPredictor, training: BaseTraining, share: float) -> exp.Table:
    """Score a sample into a work table, with each row's inputs, its weight and the model's outputs."""
    size = round(min(max(FLAGGED_IN_A_SAMPLE / share, MIN_SCORED), MAX_SCORED))
    rows, work = training.rows.sample(size, "cutoff"), training.engine.work
    inputs = [q.column(name) for name in dict.fromkeys(each.sql_name for each in predictor.inputs())]
    source = work.create(rows.select([*inputs, q.named(q.cast(rows.weight or 1.0, "DOUBLE"), WEIGHT.name)]))
    helped, generated = scored(predictor, source, rows.dialect, has_rows=lambda count: rows.count >= count)
    outputs = (q.named(each.this, _output(each.alias).name) for each in generated)
    return work.create(q.select([*inputs, WEIGHT, *outputs], helped))


def _set_findings(
    predictor: OutlierPredictor, training: BaseTraining, table: exp.Table, score: q.Expr, share: float
) -> None:
    engine = training.engine
    scores, weights = engine.arrays(q.select([score, WEIGHT], table, order_by=[q.descending(score), WEIGHT]))
    cutoff = _choose_cutoff(scores, weights, share)
    shares = [each for each in OTHER_SHARES if each != share and each * len(scores) >= 1]
    others = [_choose_cutoff(scores, weights, each) for each in shares]
    predictor.findings = OutlierFindings(cutoff, others, len(scores))
    if abs(cutoff.flagged_share - share) > max(share / 4, 1 / len(scores)):
        training.notes.append(
            f"Many rows have the same score, so {cutoff.flagged_share:.2%} of them are flagged, and not {share:.2%}."
        )
    flagged = q.select([q.star()], table, where=q.gt(score, cutoff.score))
    helped, generated = scored(
        predictor, flagged, training.dialect, ExtraColumns(reasons=1), lambda count: cutoff.rows >= count
    )
    first = [q.named(each.this, REASON.name) for each in generated if each.alias == "reason_1"]
    reasons = q.select(first, helped)
    counts = engine.rows(q.select([REASON, q.count()], reasons, group_by=[REASON]))
    named = (each for each in counts if each[0])
    predictor.findings.first_reasons = dict(sorted(named, key=lambda each: (-each[1], each[0])))


def _choose_cutoff(scores: Floats, weights: Floats, share: float) -> OutlierCutoff:
    """Choose the cutoff that flags about a share of the weight, or less. The scores are in descending order.

    It lies midway between two different scores. If too many rows tie for the highest, it lies above them all.
    """
    gaps = np.flatnonzero(scores[:-1] - scores[1:] > EQUAL_WITHIN * np.maximum(np.abs(scores[1:]), 1.0))
    shares = np.cumsum(weights)[gaps] / weights.sum()
    shares = shares[shares <= max(MAX_EXCESS * share, 1.001 / len(scores))]  # a small table may flag one row
    if not len(shares):
        return OutlierCutoff(share, float(scores[0] + 1e-6 * max(abs(scores[0]), 1)), 0, 0.0)
    best = int(np.abs(shares - share).argmin())
    last = int(gaps[best])
    threshold = float(scores[last : last + 2].mean())
    return OutlierCutoff(share, threshold, last + 1, round(float(shares[best]), 9))
