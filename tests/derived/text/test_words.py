"""A text has the same words, and gets the same score, on every engine."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from indb import DatabaseError
from indb.derived.text.lookup import TermTable
from indb.derived.text.words import MAX_CHARACTERS, add_words
from indb.engines.dialects import dialect_named
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from tests import servers
from tests.derived.text.tables import BAD, GOOD, labelled_reviews, text_scores

WORDS = {
    "It's GREAT, isn\u2019t it?!": "it's great isn't it ? !",
    "'quoted' a_b c-d 3.5 back\\slash\ttab\nline": "quoted a b c d 3 5 back slash tab line",
    "Größe GRÖSSE École e\u0301cole ŁÓDŹ": "grösse grösse école e\u0301cole łódź",
    "İSTANBUL ılık Istanbul": "istanbul ilik istanbul",
    "Отличный ОТЕЛЬ, ёлка": "отличный отель елка",
    "ΟΔΟΣ οδός": "οδοσ οδοσ",
    "Tiếng VIỆT Привет": "tiếng việt привет",
    "MÁ mà ma МОЙ мои": "má mà ma мой мои",
    "房间很好，WiFi快。": "房 间 很 好 wifi 快",
    "とても良いホテル ＡＢＣ１": "と て も 良 い ホ テ ル abc1",
    "좋은 호텔": "좋 은 호 텔",
    "ดีมาก": "ดี ม า ก",
    "كِتَاب جيد؟ שָׁלוֹם": "كتاب جيد ؟ שלום",
    "बहुत अच्छा।": "बहुत अच्छा",
    "win £100 😀😀 𠀀": "win £ 100 😀 😀 𠀀",
    "Mail Jo.Doe@example.org or call 020 7946 0958": "mail @ or call #",
    "x" * (MAX_CHARACTERS - 4) + " kept": "x" * (MAX_CHARACTERS - 4) + " kep",
    " .,; ": "",
    "": "",
    None: "",
}
ENGINES = ["lab", "postgres", "spark"]


def make_texts(lab, name, texts):
    lab.connection.execute(
        "CREATE TEMP TABLE given AS SELECT unnest(?::VARCHAR[]) AS note", [list(texts)]
    ).fetchall()
    lab.table(name, "SELECT rowid AS i, note FROM given")


@pytest.mark.parametrize("engine", ENGINES)
def test_words_are_found_in_any_script(request, engine):
    lab, dialect = request.getfixturevalue(engine), dialect_named(engine.replace("lab", "duckdb"), [])
    make_texts(lab, "t", WORDS)
    steps = ScoringSteps(q.table("t"), dialect)
    words = dialect.word_lists().joined(add_words(steps, q.column("note")), " ")
    found = lab.db.sql(dialect.render(q.select([q.column("i"), q.named(words, "words")], steps.query))).rows
    assert [words or "" for _, words in sorted(found)] == list(WORDS.values())


def score_by_hand(scores, words):
    [score] = scores.scores
    weights = dict(zip(scores.terms, score.weights, strict=True))
    terms = {*words, *map(" ".join, pairwise(words))}
    return score.intercept + score.unit * sum(weights.get(term, 0) for term in terms) / math.sqrt(
        len({*words})
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_score_is_the_sum_of_the_stored_weights(request, engine):
    lab = request.getfixturevalue(engine)
    model = lab.fit("logistic", rows=labelled_reviews(400, good=["很 好", "schön", *GOOD[:2]], bad=BAD[:4]))
    texts = {
        "很好 SCHÖN": "很 好 schön",
        "好很 schön": "好 很 schön",
        "awful awful, broken": "awful awful broken",
        "Great! But unheard-of": "great ! but unheard of",
        "ugly": "ugly",
        "entirely unknown": "entirely unknown",
    }
    make_texts(lab, "fresh", [*texts, "", None])
    lab.db.predict("m", "fresh", into="scored", reasons=1)
    *rows, empty, null = lab.rows("SELECT probability_yes, reason_1_value FROM scored ORDER BY i")
    terms = dict(lab.rows("SELECT term, estimate FROM indb.coefficients"))
    scores = np.array([score_by_hand(text_scores(model)["note"], each.split()) for each in texts.values()])
    expected = 1 / (1 + np.exp(-terms["intercept"] - terms["words(note)"] * scores))
    assert [row[0] for row in rows] == pytest.approx(expected, rel=1e-6)
    assert set(rows[2][1].split(", ")) >= {"awful", "broken"} and "schön" in rows[1][1]
    assert empty == null and 0.3 < null[0] < 0.7


@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_terms_of_equal_weight_are_named_in_their_stored_order(request, engine):
    lab, phrase = request.getfixturevalue(engine), "one two three four five six"
    model = lab.fit("logistic", rows=labelled_reviews(400, good=[phrase]))
    scores = text_scores(model)["note"]
    weights = dict(zip(scores.terms, scores.scores[0].weights, strict=True))
    assert len({weight for term, weight in weights.items() if term in phrase}) == 1
    make_texts(lab, "fresh", [phrase])
    lab.db.predict("m", "fresh", into="scored", reasons=1)
    assert lab.value("SELECT reason_1_value FROM scored") == "one, two, three"


@pytest.mark.postgres
def test_postgres_ignores_its_locale():
    with servers.PostgresLab("TEMPLATE template0 ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'tr'") as lab:
        make_texts(lab, "t", ["THIS IS IT"])
        steps = ScoringSteps(q.table("t"), dialect := dialect_named("postgres", []))
        query = q.select([add_words(steps, q.column("note"))], steps.query)
        assert lab.fetch(dialect.render(query)) == [(["this", "is", "it"],)]


def test_an_export_is_right_or_refused(lab):
    lab.fit("logistic", rows=labelled_reviews(400))
    lab.db.predict("m", "t", into="scored")
    query = "SELECT probability_yes FROM {} ORDER BY note"
    assert lab.column(query.format(lab.native(lab.db.export("m")))) == lab.column(query.format("scored"))
    for dialect in ("snowflake", "mysql", "sqlite"):
        with pytest.raises(DatabaseError, match=f"reads the words of a text.*{dialect}") as refusal:
            lab.db.export("m", dialect=dialect)
        assert "--no-words" in refusal.value.remedy


@given(st.sets(st.text("abc好", min_size=1, max_size=8), min_size=1, max_size=300))
def test_each_term_has_a_slot_of_its_own(words):
    terms = sorted({*words, *map(" ".join, pairwise(sorted(words)))})
    slots = TermTable(terms, "little").by_slot(np.arange(1, len(terms) + 1))
    assert slots[0] == 0 and sorted(slots[slots > 0]) == list(range(1, len(terms) + 1))
