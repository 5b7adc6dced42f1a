"""Which columns are read as text."""

import pytest

from indb import UsageError
from tests.derived.text.tables import filler, labelled_reviews, pick, reviews, text_scores
from tests.lab import run_cli

FIRST = ["Anna", "Omar", "Kaito", "Maria", "Tendai", "John", "Ines", "Wei", "Olga", "Bram", "Noor", "Luis"]
LAST = [
    f"{start}{end}" for start in ("Ash", "Bro", "Car", "Dun", "El") for end in ("ton", "by", "ford", "ley")
]
NAME = f"{pick(FIRST, 2)} || ' ' || {pick(LAST, 3)}"
NUMBER = "(1 + floor(900 * u(i, 4)))::INTEGER"


def reasons(model):
    return {each.name: each.reason for each in model.left_out}


def test_text_that_helps_is_used_and_the_summary_says_so(lab):
    model = lab.fit("logistic", rows=labelled_reviews(), holdout=None)
    assert model.metrics["auc"] > 0.95 and not model.left_out and not model.likely_leaks
    assert any(note.startswith("Added note, whose words helped on validation rows") for note in model.notes)


def test_rank_can_be_told_to_read_no_words(lab):
    lab.table("t", labelled_reviews())
    lab.rows("ALTER TABLE t ADD x DOUBLE DEFAULT random()")
    for no_words in (False, True):
        ranked = lab.db.rank("t", target="y", no_words=no_words)
        assert any("note" in each.column for each in ranked.columns) != no_words


@pytest.mark.parametrize("seed", range(6))
def test_noise_is_not_used_and_does_not_raise_the_estimate(lab, seed):
    rows = f"""SELECT i AS id, u(i, 1) AS x, {filler(seed + 1, 12)} AS note, u(i, 1) + u(i, 2) > 1 AS y
        FROM range({seed * 1000}, {seed * 1000 + 800}) r(i)"""
    model = lab.fit("logistic", rows=rows, holdout=None)
    assert not text_scores(model) and "did not help" in reasons(model)["note"]
    assert model.metrics == lab.fit("logistic", holdout=None, no_words=True, replace=True).metrics


def test_noise_is_not_used_when_a_count_repeats_its_rows(lab):
    rows = f"""SELECT u(i, 1) AS x, {filler(1, 12)} AS note, u(i, 1) + u(i, 2) > 1 AS y, 1 + i % 29 AS n
        FROM range(400) r(i)"""
    assert not text_scores(lab.fit("logistic", rows=rows, count="n"))


def test_words_that_only_repeat_another_column_are_not_used(lab):
    note = f"{filler(1)} || if(is_new, ' new', ' old')"
    rows = f"""SELECT is_new, {note} AS note, u(i, 2) < if(is_new, 0.8, 0.2) AS y
        FROM (SELECT i, u(i, 1) < 0.5 AS is_new FROM range(900) r(i))"""
    assert not text_scores(lab.fit("logistic", rows=rows))
    assert text_scores(lab.fit("logistic", exclude="is_new", replace=True))


def test_the_options_overrule_the_choice(lab):
    lab.table("t", f"SELECT u(i, 9) AS x, note, {filler(5, 8)} AS other, is_good AS y FROM ({reviews(500)})")
    assert list(text_scores(lab.fit("logistic", words="other"))) == ["note", "other"]
    assert not text_scores(lab.fit("logistic", no_words=True, replace=True))
    assert not text_scores(lab.fit("logistic", exclude="note", replace=True))
    for options, cause in (
        ({"words": "x"}, "needs text"),
        ({"words": "note", "no_words": True}, "cannot go with"),
        ({"words": "note", "exclude": "note"}, "left out"),
    ):
        with pytest.raises(UsageError, match=cause):
            lab.fit("logistic", replace=True, **options)


def test_text_in_a_related_table_is_refused_with_the_cause(lab):
    lab.table("people", "SELECT i AS person, 'born in ' || i AS bio FROM range(60) r(i)")
    lab.table("t", "SELECT i % 60 AS person, u(i, 1) AS x, u(i, 2) < 0.5 AS y FROM range(200) r(i)")
    with pytest.raises(UsageError, match="related table is not read"):
        lab.fit("logistic", join="people.person=person", words="people.bio")


def test_job_titles_that_training_never_saw_are_scored_by_their_words(lab):
    ranks, fields = ["junior", "senior", "chief"], [f"{each.lower()} engineer" for each in LAST]
    title = f"{pick(ranks, 1)} || ' ' || {pick(fields, 2)} || {pick(['', ' east', ' west'], 3)}"
    rows = f"SELECT {title} AS title, 30 + 20 * floor(3 * u(i, 1)) + 5 * u(i, 4) AS y FROM range(1500) r(i)"
    lab.fit("linear", rows=rows)
    lab.table("fresh", "SELECT unnest(['Junior Baker', 'Chief Baker']) AS title")
    lab.db.predict("m", "fresh", into="scored")
    junior, chief = lab.column("SELECT prediction FROM scored ORDER BY title DESC")
    assert chief - junior > 25
    lab.table("many", f"SELECT 'chief ' || {filler(1, 1)} AS title FROM range(300) r(i)")
    assert "chief" in text_scores(lab.db.model("m"))["title"].terms
    lab.db.predict("m", "many", into="all_new")
    assert lab.value("SELECT min(prediction) FROM all_new") > junior + 25


def test_a_note_that_features_names_is_read_as_words_and_not_as_levels(lab):
    rows = f"SELECT if(u(i, 9) < 0.05, '', note) AS note, is_good AS y FROM ({reviews()})"
    model = lab.fit("logistic", rows=rows, features="note")
    assert [each.name for each in model.predictor.features] == ["words(note)"]


@pytest.mark.parametrize("start", ["she told me about her son ", "她告诉我她的儿子病了"])
def test_rare_notes_among_a_few_stock_phrases_are_not_stored_as_levels(lab, start):
    note = f"CASE WHEN i < 30 THEN '{start}' || i WHEN i = 30 THEN 'pregnant' ELSE {pick(['fine', 'no reply'], 1)} END"
    model = lab.fit(
        "logistic", rows=f"SELECT {note} AS note, u(i, 1) + u(i, 2) > 1 AS y FROM range(500) r(i)"
    )
    assert model.predictor.features[0].levels == ["fine", "no reply"]


@pytest.mark.parametrize("options", [{}, {"time_by": "month"}, {"group_by": "customer_id"}, {"by": "region"}])
def test_a_note_that_repeats_in_one_customers_snapshots_is_not_stored(lab, options):
    note = "CASE WHEN i % 4 = 0 THEN 'called and left a message' ELSE 'she told me about zq' || i || 'x' END"
    rows = f"""
        SELECT 1000 + i AS customer_id, {note} AS note, i % 3 = 0 AS region, u(24 * i + m, 1) AS x,
            DATE '2024-01-01' + INTERVAL (m) MONTH AS month, x + u(24 * i + m, 2) + u(i, 3) > 1.5 AS y
        FROM range(120) r(i), range(24) s(m)"""
    lab.fit("logistic", rows=rows, **options)
    stored = lab.value("SELECT definition FROM indb.definitions")
    assert "called and left a message" in stored
    assert "about zq" not in stored


@pytest.mark.parametrize("options", [{"algorithm": "linear", "log": "y"}, {"algorithm": "poisson"}])
def test_words_are_learned_on_the_scale_of_a_model_of_logarithms(lab, options):
    topic = "CASE i % 3 WHEN 0 THEN 'invoice' WHEN 1 THEN 'crash' ELSE 'parcel' END"
    note = f"concat_ws(' ', 'about the', {topic}, 'w' || floor(60 * u(i, 1)), 'v' || floor(60 * u(i, 2)), 'today')"
    lab.fit(
        rows=f"SELECT {note} AS note, round(10 ** (i % 3 + 1) * (0.8 + 0.4 * u(i, 3))) AS y FROM range(900) r(i)",
        **options,
    )
    medians = lab.db.sql(
        "SELECT median(prediction) FROM indb.predict_m('t') GROUP BY round(log10(y)) ORDER BY 1"
    ).rows
    assert [each for (each,) in medians] == pytest.approx([10, 100, 1000], rel=0.15)


def test_a_small_table_of_weak_text_alone_gets_a_model_and_an_honest_estimate(lab):
    note = "concat_ws(' ', 'about the', 'w' || floor(30 * u(i, 1)), 'v' || floor(30 * u(i, 2)), 'from today')"
    lab.table("t", f"SELECT {note} AS note, u(i, 3) < 0.5 AS y FROM range(100) r(i)")
    model = lab.db.fit("t", target="y", algorithm="logistic")
    assert model.metrics["auc"] < 0.65
    assert "no better than" in model.warnings[0]


def test_the_long_labels_of_a_category_are_not_taken_for_copies(lab):
    path = "'Home and garden > kitchen and dining > shelf ' || floor(12 * u(i, 1)) || ' > box ' || floor(10 * u(i, 2))"
    model = lab.fit(
        "logistic", rows=f"SELECT {path} AS path, u(i, 3) AS x, x + u(i, 4) > 1 AS y FROM range(3000) r(i)"
    )
    assert model.warnings == []


def test_words_do_not_spoil_titles_that_are_common_enough_to_be_levels(lab):
    def rows(first):
        title = f"{pick(['junior', 'senior', 'chief'], 1)} || ' ' || lower({pick(LAST, 2)}) || {pick([' clerk', ' cook'], 3)}"
        y = "3 * u(floor(3 * u(i, 1))::INTEGER, 11) + 3 * u(floor(20 * u(i, 2))::INTEGER, 12) + 2 * u(i, 4)"
        return f"SELECT {title} AS title, {y} AS y FROM range({first}, {first} + 3000) r(i)"

    lab.table("fresh", rows(3000))
    scores = []
    for options in ({"no_words": True}, {}, {"words": "title"}):
        lab.fit("linear", rows=rows(0), replace=True, **options)
        scores.append(lab.db.evaluate("m", "fresh").evaluation.metrics["r2"])
    assert min(scores[1:]) > scores[0] - 0.005


def test_a_few_phrases_are_read_on_request(lab):
    phrases = ["very good food", "slow service", "friendly staff", "awful soup"]
    rows = f"SELECT {pick(phrases, 1)} AS note, u(i, 1) < 0.25 AS y FROM range(200) r(i)"
    assert not text_scores(lab.fit("logistic", rows=rows))
    assert "good food" in text_scores(lab.fit("logistic", words="note", replace=True))["note"].terms


@pytest.mark.parametrize(
    "value",
    [
        f"{NAME} || ' ' || {pick(LAST, 4)}",
        f"upper({pick(LAST, 3)} || '-' || {pick(LAST, 4)} || ', ' || {pick(FIRST, 2)})",
        f"{NUMBER} || ' ' || {pick(LAST, 3)} || ' Road, ' || {pick(FIRST, 2)} || 'ville'",
        f"lower(replace({NAME}, ' ', '.')) || {NUMBER} || '@example.org'",
        f"{NAME} || ' <' || {NUMBER} || '@example.org>'",
        f"{pick(FIRST, 2)} || '-' || md5(i::VARCHAR)",
        f"'GB' || (10 + i % 89) || ' ' || upper({pick(FIRST, 2)}) || ' ' || (1000 + i) || ' 9532 7782'",
    ],
    ids=["names", "capitals", "addresses", "e-mail", "senders", "codes", "bank accounts"],
)
def test_what_identifies_people_is_left_out_though_it_would_help(lab, value):
    model = lab.fit(
        "logistic", rows=f"SELECT u(i, 9) AS x, {value} AS c, u(i, 2) < 0.5 AS y FROM range(700) r(i)"
    )
    assert list(reasons(model)) == ["c"] and not text_scores(model)


def test_a_word_that_gives_the_class_away_is_a_likely_leak(lab):
    note = f"{filler(1)} || if(u(i, 1) < 0.3, {pick([' cancelled', ' left us'], 2)}, '')"
    model = lab.fit("logistic", rows=f"SELECT {note} AS note, u(i, 1) < 0.3 AS y FROM range(600) r(i)")
    assert model.likely_leaks == ["note"]


@pytest.mark.sweep
def test_a_table_without_text_loads_none_of_the_code_that_learns_it(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("x,kind,y\n" + "".join(f"{i % 7},k {i % 3},{i % 2}\n" for i in range(99)))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_cli("fit", "--table", "t.csv", "--target", "y", cwd=tmp_path)
    assert done.returncode == 0 and "indb.derived.step" in done.stderr
    assert "indb.derived.text.screening" not in done.stderr


def test_a_constant_text_is_left_out_for_being_constant(lab):
    columns = "u(i, 1) AS x, 'United States' AS country, 'New York City' AS city, x > 0.5 AS y"
    model = lab.fit("cart", rows=f"SELECT {columns} FROM range(200) r(i)")
    assert [each.reason for each in model.left_out] == ["the same in every row"] * 2
