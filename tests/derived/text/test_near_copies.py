"""Texts that are nearly the same stay on one side of every split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from indb.derived.text import near_copies, similarity
from tests.derived.text.tables import filler, labelled_reviews, text_scores

NOTE = filler(1, 15)
CHINESE = (
    "array_to_string(list_transform(range(30), lambda k: chr(20000 + (300 * u(i, 20 + k))::INTEGER)), '')"
)
REPLY = filler(3, 30, 3000).replace("u(i,", "u(9000 + i * 3 + copy,")
EDITS = {
    "added to": f"{NOTE} || ' thanks ' || copy",
    "both ends": f"repeat('Fwd: ', copy::INTEGER) || {NOTE} || repeat(' regards', copy::INTEGER)",
    "in a template": f"repeat('Thank you for writing to us about this. ', 6) || {NOTE} || copy",
    "quoted": f"if(copy > 0, {REPLY}, '') || ' ' || {filler(1, 30, 3000)}",
    "after a banner": f"repeat('This message is confidential. ', 25) || {NOTE} || copy",
    "Chinese": f"{CHINESE} || repeat('谢', copy::INTEGER)",
}


def copied_noise(note):
    return f"""SELECT i * 3 + copy AS id, u(i * 3 + copy, 2) AS x, {note} AS note, u(i, 1) < 0.5 AS y
        FROM range(300) r(i), range(3) c(copy)"""


def says_so(model):
    return any("nearly repeat the note" in note for note in model.notes)


@pytest.mark.parametrize("edit", EDITS)
def test_near_copies_of_noise_do_not_raise_the_estimate(lab, edit):
    model = lab.fit("logistic", rows=copied_noise(EDITS[edit]), holdout=None)
    assert says_so(model) and not text_scores(model)
    assert lab.fit("logistic", words="note", holdout=None, replace=True).metrics["auc"] < 0.65


@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_near_copies_are_found_across_batches(request, engine, monkeypatch):
    monkeypatch.setattr(near_copies, "BATCH_ROWS", 500)
    lab = request.getfixturevalue(engine)
    lab.table("t", copied_noise(EDITS["added to"]))
    ranked = lab.db.rank("t", target="y")
    assert any(note.startswith("67% of the rows nearly repeat") for note in ranked.notes)
    assert [each.column for each in ranked.columns] == ["x"]


def test_groups_that_share_a_text_are_joined_and_none_is_parted(lab):
    rows = f"SELECT *, (id + 900 * (id % 3)) // 2 AS person FROM ({copied_noise(EDITS['added to'])})"
    model = lab.fit("logistic", rows=rows, group_by="person", holdout=None)
    assert says_so(model) and not text_scores(model)


def test_near_copies_that_link_all_entities_give_noise_no_credit(lab):
    rows = f"SELECT *, floor(250 * u(id, 5))::INTEGER AS customer_id FROM ({copied_noise(EDITS['added to'])})"
    model = lab.fit("logistic", rows=rows, holdout=None)
    assert not text_scores(model) and model.metrics["auc"] < 0.62
    assert "too high for new texts" in str(model)


def test_very_large_sets_get_a_warning(lab):
    rows = f"SELECT {EDITS['added to']} AS note, u(i, 1) < 0.5 AS y FROM range(40) r(i), range(60) c(copy)"
    assert "too high for new texts" in str(lab.fit("logistic", rows=rows, holdout=None))


def test_different_texts_in_one_template_are_split_one_by_one(lab):
    rows = f"SELECT repeat('Thank you for writing to us. ', 9) || note AS note, y FROM ({labelled_reviews()})"
    model = lab.fit("logistic", rows=rows)
    assert text_scores(model) and not says_so(model)


def test_no_entities_splits_near_copies_too(lab):
    assert not says_so(lab.fit("logistic", rows=copied_noise(EDITS["added to"]), no_entities=True))


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_components_agree_with_scipy(edges):
    pairs = np.array(edges, np.int64).reshape(-1, 2)
    _, expected = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (30, 30)), directed=False)
    assert similarity.components(30, pairs).tolist() == [expected.tolist().index(each) for each in expected]
