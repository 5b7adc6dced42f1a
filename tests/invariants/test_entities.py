"""Identifiers, entities with several rows, and different cases with equal inputs. All tables are synthetic."""

import pytest

pytestmark = pytest.mark.nuisance

ENTITY = "i // 12"
IDENTIFIERS = {
    "serial": "7000000 + i",
    "customerid": f"8000000 + {ENTITY}",
    "token": f"md5(({ENTITY})::VARCHAR)",
    "uid": "md5('row' || i)::UUID",
    "ref": f"'C' || lpad(({ENTITY})::VARCHAR, 5, '0')",
}


def test_identifiers_are_no_features_and_no_export_names_one(subject):
    lab, target = subject.lab, subject.target("u(i, 1) > 0.5")
    identifiers = ", ".join(f"{value} AS {name}" for name, value in IDENTIFIERS.items())
    lab.table("t", f"SELECT u(i, 1) AS x, {identifiers}, {target} AS y FROM range(720) r(i)")
    model = subject.fit()
    assert list(model.document()["features"]) == ["x"]
    assert {each.name for each in model.left_out} == set(IDENTIFIERS)
    shown = str(lab.db.export("m", include_rows=model.predictor.holds_rows() or None)) + str(model)
    values = lab.rows("SELECT token, ref, uid::VARCHAR FROM t")
    assert not any(value in shown for row in values for value in row)
    subject.predict()
    assert subject.share_right() > 0.85


@pytest.mark.sweep
@pytest.mark.parametrize("identifier", ["e AS loan_id", "md5(e::VARCHAR) AS c"], ids=["integer", "text"])
def test_the_estimate_after_a_join_is_that_for_new_entities(subject, identifier):
    lab, target = subject.lab, subject.target("u(e, 9) < 0.5")
    payments = "SELECT i AS e, 10 * i + j AS payment FROM range(200) r(i), range(8) s(j) WHERE j <= 1 + i % 7"
    columns = (
        f"payment AS payment_id, {identifier}, u(e, 1) AS amount, u(e, 2) AS rate, u(payment, 3) AS paid"
    )
    lab.table("t", f"SELECT {columns}, {target} AS y FROM ({payments})")
    model, name = subject.fit(holdout=0.4), identifier.rpartition(" ")[2]
    # The target is a coin toss. With 80 held-out loans, the standard error of the AUC is about 0.07.
    assert model.metrics["auc"] < 0.7 if subject.classifies else model.metrics["r2"] < 0.1
    is_held = "payment_id IN (SELECT h.payment_id FROM indb.holdout_m h)"
    assert set(lab.column(f"SELECT count(DISTINCT {is_held}) FROM t GROUP BY {name}")) == {1}
    assert any(f"same {name}" in note for note in model.notes)


@pytest.mark.parametrize("key", ["i AS loan_id,", ""], ids=["key", "no key"])
def test_different_cases_with_equal_inputs_are_split_at_random(subject, key):
    """Each of 8 products has 50 applicants without a history, and half of those are bad."""
    lab, is_thin = subject.lab, "i < 400"
    target = subject.target(f"if({is_thin}, i // 8 % 2 = 0, i % 2 = 0)")
    product = f"if({is_thin}, 'thin' || i % 8, 'usual' || i % 2) AS product"
    history = ", ".join(f"if({is_thin}, NULL, u(i, {k})) AS x{k}" for k in (1, 2))
    lab.table("t", f"SELECT {key} {product}, {history}, {target} AS y FROM range(1600) r(i)")
    [feature] = (each for each in subject.fit(holdout=0.3).predictor.features if each.name == "product")
    trained = [
        rows for level, rows in zip(feature.levels, feature.level_rows, strict=True) if "thin" in level
    ]
    # A random split trains on about 35 of each 50. One that went by inputs and target would take 0, 25 or 50.
    assert len(trained) == 8 and 25 < min(trained) <= max(trained) < 47
