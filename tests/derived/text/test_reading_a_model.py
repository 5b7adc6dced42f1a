"""What people see of a model that reads text, and the ways to score with it."""

import json

import pandas as pd
import pytest

from indb import DataError
from tests.derived.text.tables import BAD, GOOD, TOPICS, labelled_reviews, tickets


@pytest.fixture
def model(lab):
    return lab.fit("logistic", rows=labelled_reviews(), holdout=None)


def test_show_the_report_and_the_catalog_list_the_words_of_each_side(lab, model, tmp_path):
    [section] = [
        each
        for each in lab.db.show("m").sections()
        if each.title.startswith("The most influential words in note")
    ]
    assert {label: set(words.split(", ")[:8]) for label, words in section.rows} == {
        "yes": {*GOOD},
        "no": {*BAD},
    }
    lab.db.report("m", out=tmp_path / "m.html")
    assert section.rows[1][1] in (tmp_path / "m.html").read_text(encoding="utf-8")
    strongest = (
        "SELECT term FROM indb.words WHERE class = 'yes' AND term NOT LIKE '% %' ORDER BY weight DESC LIMIT 8"
    )
    assert set(lab.column(strongest)) == set(GOOD)


@pytest.mark.parametrize("algorithm", ["logistic", "svm", "bayes"])
def test_a_reason_names_the_rows_own_words_for_its_class(lab, algorithm):
    lab.fit(algorithm, rows=tickets())
    lab.table(
        "fresh", "SELECT unnest(['Refund my INVOICE, van!', 'Parcel late, says the courier. Tax?']) AS note"
    )
    lab.db.predict("m", "fresh", into="scored", reasons=1)
    rows = lab.rows("SELECT prediction, reason_1, reason_1_value FROM scored ORDER BY 1")
    assert [row[:2] for row in rows] == [("billing", "note"), ("delivery", "note")]
    for label, _, words in rows:
        assert len(words.split(", ")) >= 2 and set(words.replace(",", "").split()) <= set(TOPICS[label])


@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_every_way_of_scoring_agrees(request, engine):
    lab = request.getfixturevalue(engine)
    model = lab.fit("logistic", rows=labelled_reviews(400))
    notes = [None, "", "great", "never seen", "ugly " * 20_000]
    lab.table("fresh", "SELECT unnest([NULL, '', 'great', 'never seen', repeat('ugly ', 20000)]) AS note")
    lab.db.predict("m", "fresh", into="scored")
    lab.db.predict("m", "fresh", into="viewed", view=True)
    query = "SELECT probability_yes FROM {} ORDER BY note NULLS FIRST"
    expected = lab.column(query.format("scored"))
    assert expected[2] > 0.9 > expected[3] > 0.1 > expected[4]
    for source in (
        "viewed",
        lab.scored_by_function("m", "fresh"),
        lab.native(lab.db.export("m", table="fresh")),
    ):
        assert lab.column(query.format(source)) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="In note, 40% of the texts have no words"):
        assert list(model.predict(pd.DataFrame({"note": notes}))["probability_yes"]) == pytest.approx(
            expected
        )


def test_monitor_sees_another_language_and_not_new_rows(lab, model):
    lab.table("same", labelled_reviews(900, 900))
    lab.table("foreign_text", "SELECT translate(note, 'aeiou', 'uaeio') AS note FROM same")
    assert lab.db.monitor("m", "same", fail_above=0.1).exit_code == 0
    result = lab.db.monitor("m", "foreign_text", fail_above=0.1)
    assert result.exit_code != 0
    assert lab.column("SELECT feature FROM indb.drift WHERE psi > 1 AND feature LIKE '%note%'") == [
        "familiar_words(note)"
    ]
    [row] = [row for each in result.sections() for row in each.rows if row[0] == "familiar_words(note)"]
    assert "100%" in row


def test_a_damaged_vocabulary_is_refused(lab, model, tmp_path):
    document = json.loads(lab.db.export("m", format="json"))
    document["predictor"]["derivations"][0]["terms"].pop()
    (tmp_path / "m.json").write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(DataError, match="do not match its terms"):
        lab.db.import_model(tmp_path / "m.json", name="again")
