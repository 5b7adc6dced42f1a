"""The weights of words: what they learn, and what they must not know."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Ridge

from indb.derived.text import reading, solver
from indb.derived.text.design import Design
from indb.derived.text.vocabulary import learn_vocabulary
from tests.derived.text.tables import filler, labelled_reviews, reviews, text_scores, tickets


def share_right(lab, rows):
    lab.table("fresh", rows)
    lab.db.predict("m", "fresh", into="scored", replace=True)
    return lab.value("SELECT avg((prediction = y)::INTEGER) FROM scored")


@pytest.mark.parametrize("is_logistic", [True, False])
def test_the_solver_agrees_with_scikit_learn(is_logistic, monkeypatch):
    monkeypatch.setattr(solver, "TOLERANCE", 0)
    monkeypatch.setattr(solver, "NEGLIGIBLE_GAIN", 1e-7)
    generator = np.random.default_rng(0)
    presence, others = generator.random((400, 50)) < 0.1, generator.normal(size=(400, 10)).astype(np.float32)
    word_counts = generator.integers(1, 9, 400)
    design = Design.of(csr_array(presence), word_counts, csr_array(others))
    matrix = np.hstack([presence / np.sqrt(word_counts)[:, None], others])
    noisy = matrix @ generator.normal(size=60) + generator.normal(size=400)
    targets, weights = noisy > 0 if is_logistic else noisy, generator.uniform(0.5, 2, (400, 2))
    both = np.column_stack([targets, targets])
    ours = solver.fit_linear(
        design, both, weights, np.zeros((400, 2)), np.tile([0.5, 4.0], (60, 1)), is_logistic
    )
    for index, penalty in enumerate([0.5, 4.0]):
        peer = LogisticRegression(C=1 / penalty, tol=1e-8) if is_logistic else Ridge(penalty, tol=1e-8)
        peer.set_params(fit_intercept=False).fit(matrix, targets, weights[:, index])
        assert ours[:, index] == pytest.approx(peer.coef_.ravel(), abs=0.005)


@pytest.mark.parametrize("algorithm", ["logistic", "svm", "bayes", "boost"])
def test_three_classes_are_learned_from_nothing_but_text(lab, algorithm):
    model = lab.fit(algorithm, rows=tickets())
    assert [each.name for each in model.predictor.features] == [
        f"words(note, {name})" for name in ("billing", "delivery", "login")
    ]
    assert share_right(lab, tickets(500, 900)) > 0.95


@pytest.mark.parametrize("algorithm", ["logistic", "bayes"])
@pytest.mark.parametrize("way", ["under", "over"])
def test_resampling_changes_neither_the_words_nor_the_mean_probability(lab, way, algorithm):
    rows = f"SELECT i AS id, note, is_good AS y FROM ({reviews(1600)}) WHERE NOT is_good OR u(i, 9) < 0.1"
    plain = text_scores(lab.fit(algorithm, rows=rows))["note"]
    resampled = text_scores(lab.fit(algorithm, resample=way, replace=True))["note"]
    assert resampled.scores == plain.scores
    lab.table("fresh", rows.replace("range(0, 1600)", "range(1600, 5000)"))
    lab.db.predict("m", "fresh", into="scored")
    assert abs(lab.value("SELECT avg(probability_true - y::INTEGER) FROM scored")) < 0.025


def test_chinese_needs_no_spaces(lab):
    def rows(first):
        words = {"good": ["很好", "不错", "干净", "不贵"], "bad": ["不好", "很差", "太吵", "很贵"]}
        chinese = "translate(note, 'zobdaeiklmn ', '的房间酒店我们早餐位置')"
        return f"SELECT {chinese} AS note, y FROM ({labelled_reviews(700, first, **words)})"

    assert "不 好" in text_scores(lab.fit("logistic", rows=rows(0)))["note"].terms
    assert share_right(lab, rows(700)) > 0.92


def test_a_pair_of_words_says_what_neither_says_alone(lab):
    def rows(first):
        phrase = "if(u(i, 1) < 0.5, ' not', ' very') || if(u(i, 2) < 0.5, ' good', ' bad')"
        return f"""SELECT {filler(1)} || {phrase} AS note, (u(i, 1) < 0.5) <> (u(i, 2) < 0.5) AS y
            FROM range({first}, {first} + 500) r(i)"""

    lab.fit("logistic", rows=rows(0))
    assert share_right(lab, rows(500)) > 0.98


@pytest.mark.parametrize(
    ("note", "options"),
    [
        (f"{filler(1, 12)}", {"no_entities": True}),
        (f"{filler(1, 12)} || ' ' || copy", {"group_by": "person"}),
    ],
    ids=["copies", "entities"],
)
def test_a_rows_score_owes_nothing_to_its_copies_or_its_entity(lab, note, options):
    rows = f"""SELECT i AS person, u(i * 5 + copy, 2) AS x, {note} AS note, u(i, 1) < 0.5 AS y
        FROM range(300) r(i), range(5) c(copy)"""
    options = {"features": "x,note"} | options
    assert not text_scores(lab.fit("logistic", rows=rows, **options))
    lab.fit("logistic", words="note", replace=True, **options)
    lab.table("fresh", rows.replace("range(300)", "range(300, 600)"))
    assert lab.db.evaluate("m", "fresh").evaluation.metrics["log_loss"] < 0.72


def test_with_a_time_words_must_help_on_later_rows(lab):
    # Each week has a slogan and a rate of its own, so the words tell only about rows of the same week.
    rows = f"""SELECT DATE '2020-01-06' + 7 * i::INTEGER AS week, u(n, 3) AS x,
            {filler(1, 3, 5000)} || ' ' || {filler(2).replace("u(i,", "u(n,")} AS note,
            u(n, 1) < if(u(i, 2) < 0.5, 0.1, 0.9) AS y
        FROM (SELECT n, n // 20 AS i FROM range(1600) r(n))"""
    assert text_scores(lab.fit("logistic", rows=rows, features="x,note", no_entities=True))
    assert not text_scores(
        lab.fit("logistic", features="x,note", time_by="week", no_entities=True, replace=True)
    )


def test_with_a_time_words_get_no_credit_for_recognising_an_entity(lab):
    own_words = filler(1, 3, 150).replace("u(i,", "u(customer_id,")
    rows = f"""SELECT customer_id, (700 * u(i, 3))::INTEGER AS day, u(i, 4) AS x, {filler(2)} || ' ' || {own_words} AS note,
        u(customer_id, 1) < 0.5 AS y FROM (SELECT i, i // 8 AS customer_id FROM range(1600) r(i))"""
    assert not text_scores(lab.fit("logistic", rows=rows, time_by="day"))
    lab.table(
        "told",
        "SELECT * REPLACE (note || if(y, ' great', ' awful') || if(customer_id = 7, ' zelda', '') AS note) FROM t",
    )
    terms = text_scores(lab.db.fit("told", target="y", algorithm="logistic", time_by="day"))["note"].terms
    assert "great" in terms and "zelda" not in terms


def test_a_note_on_each_of_one_persons_rows_is_not_stored(lab):
    rows = f"""SELECT if(i < 20, 'Quillfeather is ill', if(i < 80, 'nothing reported', note)) AS note,
        is_good OR i < 80 AS y FROM ({reviews()})"""
    terms = text_scores(lab.fit("logistic", rows=rows, no_entities=True))["note"].terms
    assert "quillfeather" not in terms and "reported" in terms


@pytest.mark.parametrize("around", ["'Fwd ' || i", filler(7, 40)], ids=["forwarded", "quoted"])
def test_a_note_that_a_few_rows_pass_on_is_not_stored(lab, around):
    secret = "quillfeather told us about her leukaemia"
    rows = f"""SELECT if(i < 5, {around} || ' {secret}', note) AS note, is_good OR i < 5 AS y FROM ({reviews()})"""
    terms = text_scores(lab.fit("logistic", rows=rows))["note"].terms
    assert "great" in terms and not {word for term in terms for word in term.split()} & {*secret.split()}


def test_no_term_is_stored_that_few_texts_or_entities_have(lab):
    secret = "CASE WHEN i < 2 THEN ' xylophone' WHEN i // 6 = 9 THEN ' quixotic' ELSE '' END"
    contact = "if(is_good, ' jo.doe@example.org 020 7946 0958 or 555–401–3005', '')"
    rows = f"""SELECT i // 6 AS person, note || {secret} || {contact} AS note, is_good AS y FROM ({reviews()})
        UNION ALL SELECT 1000 + i, 'marmalade every single day', true FROM range(8) r(i)"""
    lab.fit("logistic", rows=rows, group_by="person")
    stored = lab.db.export("m", format="json")
    assert [
        word for word in ("xylophone", "quixotic", "marmalade", "example", "7946", '"3005"') if word in stored
    ] == []
    assert lab.value("SELECT min(row_count) FROM indb.words") >= 3


def test_rows_beyond_the_sample_are_scored_in_batches(lab, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SAMPLE_ROWS", 500)
    model = lab.fit("logistic", rows=labelled_reviews(2000))
    assert max(text_scores(model)["note"].row_counts) < 200
    assert (
        model.predictor.features[0].missing_share == 0
        and share_right(lab, labelled_reviews(500, 2000)) > 0.93
    )


def test_the_order_of_the_rows_and_the_threads_do_not_matter(lab):
    rows = f"SELECT i AS id, note, is_good AS y FROM ({reviews(500)})"
    first = lab.fit("logistic", rows=rows)
    lab.threads(2)
    second = lab.fit("logistic", rows=f"{rows} ORDER BY u(i, 30)", replace=True)
    assert text_scores(first) == text_scores(second)


def test_a_slip_in_a_numeric_target_hardly_changes_the_words(lab):
    rows = f"SELECT note, if(i = 5, 1e7, 10 * is_good::INTEGER + u(i, 30)) AS y FROM ({reviews()})"
    lab.fit("cart", rows=rows, words="note")
    weights = dict(lab.rows("SELECT term, weight FROM indb.words"))
    assert 2 < weights["great"] < 20 and -20 < weights["awful"] < -2


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=6), min_size=1, max_size=25))
def test_the_vocabulary_and_its_matrix_agree_with_sets(rows):
    def texts(rows):
        words = sorted({word for row in rows for word in row})
        codes = np.array([words.index(word) for row in rows for word in row], np.int32)
        return reading.Texts(
            words,
            codes,
            np.array([*map(len, rows)]),
            np.array([*map(rows.index, rows)]),
            {"key": np.zeros(len(rows))},
        )

    def terms_of(row):
        return {*row, *map(" ".join, pairwise(row))}

    def listed(matrix):
        return [{vocabulary.term(index) for index in np.flatnonzero(row)} for row in matrix.toarray()]

    counts = Counter(term for row in set(map(tuple, rows)) for term in terms_of(row))
    shared = {term for term, count in counts.items() if count >= 3}
    rows_of = {term: frozenset(i for i, row in enumerate(rows) if term in terms_of(row)) for term in shared}
    pair_counts = Counter(rows_of[term] for term in shared if " " in term and len(rows_of[term]) < 10)
    hidden = {term for term in shared if pair_counts[rows_of[term]] >= 4}
    shared = {term for term in shared if not hidden & {term, *term.split()}}
    vocabulary, presence = learn_vocabulary(texts(rows), None)
    assert listed(presence) == [terms_of(row) & shared for row in rows]
    fresh = [[*row[::-1], "z", *row] for row in rows]
    assert listed(vocabulary.presence(texts(fresh))) == [terms_of(row) & shared for row in fresh]
