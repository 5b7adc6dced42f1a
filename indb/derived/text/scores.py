"""From a text column of the training rows to its stored weights, and to a table of every row's out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sqlglot import exp

from indb.core.arrays import Array, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.columns.distribution import distribution
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.columns.spread import spreads
from indb.data.columns.target import Target
from indb.data.rows.structure import Entity
from indb.data.training import Training
from indb.derived.text.derivation import FAMILIAR_FROM_ROWS, MAX_WEIGHT, TextScores, WordScore
from indb.derived.text.design import Design
from indb.derived.text.folds import NO_FOLD, TextFolds, fold_numbers
from indb.derived.text.learning import WordProblem, WordWeights, learn_weights, words_help
from indb.derived.text.other_columns import additive_design
from indb.derived.text.reading import TextReader, Texts
from indb.derived.text.vocabulary import Vocabulary, column_counts, distinct_word_counts, learn_vocabulary
from indb.methods.relevance.measures import most_relevant
from indb.sqlgen import expr as q

MAX_OTHER_COLUMNS = 30
MAX_SCORES = 100
"""With more classes than this, only the commonest get a score."""
MAX_STORED_TERMS = 50_000
MAX_STORED_WEIGHTS = 400_000
ALL_TERMS_UP_TO = 5_000
DROPPED_EFFECT = 0.01
"""Of more terms, the weakest are not stored, as long as together they have at most this share of the squared effects."""
TARGET_QUANTILES = (0.005, 0.995)
"""A number to predict is clipped to these quantiles, so that a typing slip does not decide the weights."""
MAX_SHARES_PROFILED = 20_000
MAX_GIVEAWAYS = 5
GIVEAWAY_SHARE = 0.95

NO_SHARED_WORDS = "text in which no word is shared by several different values"
NO_HELP = "text whose words did not help on validation rows"


@dataclass(frozen=True)
class LearnedText:
    derivation: TextScores
    training_scores: exp.Table
    """A work table of the out-of-fold scores, as "score0" and so on, by the "key" that `row_key` gives."""
    helps: bool
    """Whether the words helped on validation rows."""


def learn_text(
    training: Training, text: Feature, is_insisted: bool, entity: Entity | None, is_logged: bool
) -> LearnedText | str:
    """Learn the scores of a text column, or return the reason why it is of no use.

    If `is_logged`, the score predicts the logarithm of the target.
    """
    rows, dialect = training.rows, training.dialect
    others = _other_features(training)
    numbers = {"target": training.target.value(dialect), "weight": rows.weight or q.literal(1.0)}
    numbers |= fold_numbers(rows, entity)
    for index, each in enumerate(others):
        numbers[f"other{index}"] = each.code(dialect) if each.is_category else each.number(dialect)
    reader = TextReader(rows, text.trained_column, numbers, bool(text.levels))
    sample = reader.sample()
    vocabulary, presence = learn_vocabulary(sample, sample.numbers.get("unit"))
    if not vocabulary.words:
        return NO_SHARED_WORDS
    word_counts, folds = distinct_word_counts(sample), TextFolds.of(sample, rows)
    targets = sample.numbers["target"]
    if is_logged:
        targets = np.log(targets) if targets.min() > 0 else np.log1p(targets)
    outputs = _Outputs.of(training.target, targets)
    values = [sample.numbers[f"other{index}"] for index in range(len(others))]
    design = Design.of(presence, word_counts, additive_design(others, values, len(word_counts)))
    presence, problem = design.presence, _problem(sample, design, outputs, folds)
    learned = learn_weights(problem)
    helps = words_help(problem, learned)
    if not (is_insisted or helps):
        return NO_HELP

    def upload_scores(texts: Texts, design: Design) -> exp.Table:
        keys, first = np.unique(texts.numbers["key"], return_index=True)
        models = folds.assign(texts)
        if text.levels:
            # A stock phrase is a level too. Within a level, an out-of-fold score falls as the fold's own targets rise, and a
            # learner would take that for an effect. So these rows get the score that new rows will.
            models[np.isin(texts.checksums, folds.stock_phrases)] = len(folds)
        scores = (outputs.restored(_scores_by(models, each, design)) for each in learned)
        by_name = {f"score{index}": each[first] for index, each in enumerate(scores)}
        return rows.engine.work.upload({"key": keys, **by_name})

    table = upload_scores(sample, design)
    for texts in reader.rest():
        part = upload_scores(texts, Design.of(vocabulary.presence(texts), distinct_word_counts(texts)))
        table = rows.engine.work.append(table, q.select([q.star()], part))
        rows.engine.work.discard(part)
    familiar_share = _familiar_share(training, vocabulary, presence, word_counts, reader.empty_share(sample))
    derivation = _derivation(text, vocabulary, presence, outputs, learned, familiar_share)
    derivation.has_giveaways = problem.is_logistic and _has_giveaways(presence, outputs.values)
    return LearnedText(derivation, table, helps)


def _has_giveaways(presence: csr_array, memberships: Array) -> bool:
    """Whether a few terms, each of which is all but confined to one class, together cover nearly all its rows."""
    row_counts = column_counts(presence)
    for members in (*memberships.T, *(~memberships.T if memberships.shape[1] == 1 else ())):
        hits, uncovered = presence.T @ members.astype(np.float32), members.astype(np.float32)
        confined = presence[:, np.flatnonzero(hits >= GIVEAWAY_SHARE * row_counts)]
        for _ in range(min(MAX_GIVEAWAYS, confined.shape[1])):
            uncovered[confined[:, [np.argmax(confined.T @ uncovered)]].nonzero()[0]] = 0
        if uncovered.sum() < (1 - GIVEAWAY_SHARE) * members.sum():
            return True
    return False


def _other_features(training: Training) -> list[Feature]:
    """Return the features that the words must add to. The text itself is among them, if it is a category too."""
    if len(training.features) <= MAX_OTHER_COLUMNS:
        return training.features
    return most_relevant(training, MAX_OTHER_COLUMNS)[0].features


@dataclass(frozen=True)
class _Outputs:
    """What the linear models predict: each of some classes against the rest, or the standardised number."""

    target: Target
    classes: list[int]
    values: Floats
    """Shape (rows, outputs)."""
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, target: Target, values: Floats) -> "_Outputs":
        if not target.classes:
            low, high = np.quantile(values, TARGET_QUANTILES)
            clipped = np.clip(values, low, high) if low < high else values
            mean, scale = float(clipped.mean()), float(clipped.std()) or 1.0
            return cls(target, [0], ((clipped - mean) / scale)[:, None], mean, scale)
        sizes = np.bincount(values.astype(np.int64), minlength=target.classes)
        commonest = sorted(np.argsort(-sizes, kind="stable")[:MAX_SCORES].tolist())
        classes = [target.positive] if target.classes == 2 else commonest
        return cls(target, classes, values[:, None] == np.array(classes))

    def restored(self, margins: Floats) -> Floats:
        """Return margins as log odds, or in the unit of the number."""
        return self.mean + self.scale * margins

    def label(self, class_index: int) -> str | None:
        return level_text(self.target.labels[class_index]) if self.target.classes else None


def _problem(sample: Texts, design: Design, outputs: _Outputs, folds: TextFolds) -> WordProblem:
    row_count = len(sample.lengths)
    _, text_of, copies = np.unique(sample.checksums, return_inverse=True, return_counts=True)
    # Copies of a text may be one case or many, so their weight lies between the two.
    weights = sample.numbers["weight"] / np.where(sample.is_stock_phrase, 1, np.sqrt(copies[text_of]))
    units = sample.numbers.get("unit")
    return WordProblem(
        design,
        outputs.values,
        is_logistic=bool(outputs.target.classes),
        weights=weights,
        folds=folds.assign(sample),
        trains=np.column_stack([folds.training_rows(sample), np.ones(row_count, bool)]),
        clusters=text_of if units is None else np.unique(units, return_inverse=True)[1],
    )


def _scores_by(models: Integers, weights: WordWeights, design: Design) -> Floats:
    """Score each row by the model with its index: that of a fold, or the last one, of all rows."""
    sums = design.term_sums(weights.coefficients)[np.arange(len(models)), models]
    return np.where(models == NO_FOLD, weights.neutral, sums + weights.intercepts[models])


def _familiar_share(
    training: Training, vocabulary: Vocabulary, presence: csr_array, word_counts: Integers, empty_share: float
) -> Feature:
    """Profile the share of a text's words that are familiar, as it will be in new rows."""
    # A word that has just enough rows would not be familiar to any of them, had that row been left out.
    is_familiar = column_counts(presence) > FAMILIAR_FROM_ROWS
    is_familiar[len(vocabulary.words) :] = False
    shares = (presence @ is_familiar.astype(np.float32) / word_counts)[:MAX_SHARES_PROFILED]
    table = training.engine.work.upload({"share": shares})
    [spread] = spreads(training.engine, table, [q.column("share")], 0)
    known = distribution(spread, "real")
    return Feature("", "DOUBLE", "real", "number", empty_share, distribution=known, is_derived=True)


def _stored_terms(vocabulary: Vocabulary, row_counts: Integers, coefficients: Floats) -> Integers:
    """Return the indexes of the terms to store: the familiar words, and the terms with most effect on the scores."""
    effects = (coefficients**2).sum(axis=1) * row_counts
    weakest_first = np.argsort(effects, kind="stable")
    weak = np.searchsorted(np.cumsum(effects[weakest_first]), DROPPED_EFFECT * effects.sum())
    dropped = min(int(weak), max(len(effects) - ALL_TERMS_UP_TO, 0))
    limit = min(MAX_STORED_TERMS, MAX_STORED_WEIGHTS // coefficients.shape[1])
    familiar = np.flatnonzero(row_counts[: len(vocabulary.words)] >= FAMILIAR_FROM_ROWS)
    return np.union1d(weakest_first[dropped:][-limit:], familiar)


def _derivation(
    text: Feature,
    vocabulary: Vocabulary,
    presence: csr_array,
    outputs: _Outputs,
    learned: Sequence[WordWeights],
    familiar_share: Feature,
) -> TextScores:
    row_counts = column_counts(presence)
    coefficients = np.column_stack([each.coefficients[:, -1] for each in learned]).astype(float)
    stored, scores = _stored_terms(vocabulary, row_counts, coefficients), []
    for class_index, each, own in zip(outputs.classes, learned, coefficients[stored].T, strict=True):
        step = float(np.abs(own).max()) / MAX_WEIGHT or 1.0
        intercept, unit = outputs.mean + outputs.scale * float(each.intercepts[-1]), step * outputs.scale
        weights = np.rint(own / step).astype(int).tolist()
        scores.append(
            WordScore(outputs.label(class_index), class_index, intercept, round_significant(unit, 6), weights)
        )
    target, name = outputs.target, text.name
    names = [f"words({name}, {each.label})" for each in scores] if scores[1:] else [f"words({name})"]
    return TextScores(
        kind="text",
        inputs=[text],
        names=[*names, f"familiar_words({name})"],
        terms=[vocabulary.term(index) for index in stored.tolist()],
        row_counts=row_counts[stored].tolist(),
        scores=scores,
        other_label=outputs.label(1 - target.positive) if target.classes == 2 else None,
        familiar_share=familiar_share,
    )
