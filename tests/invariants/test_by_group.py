"""With --by, each group is modelled as its rows support, and leans on the model of all rows where they are few."""

import pytest

from indb import UsageError

pytestmark = pytest.mark.nuisance

ROWS = """SELECT i AS id, u(i, 1) AS x, u(i, 2) AS z, u(i, 3) AS v, u(i, 4) AS luck, {} AS g FROM range({}, {}) r(i)"""
FOUR_GROUPS = "'g' || i % 4"
BY_GROUP = {"by": "g", "features": "x,z,v", "replace": True}


def make_tables(subject, group, target, rows):
    """Synthetic rows to train on, and fresh ones like them."""
    for name, start, end in (("t", 0, rows), ("fresh", 100_000, 102_000)):
        subject.lab.table(name, f"SELECT *, {target} AS y FROM ({ROWS.format(group, start, end)}) s")


def squared_error(subject, condition):
    subject.predict("fresh")
    truth = f"CASE WHEN {condition} THEN 1 ELSE 0 END"
    return subject.lab.value(f"SELECT avg(power({subject.score} - {truth}, 2)) FROM scored")


def test_a_group_without_events_scores_far_below_the_others_and_is_the_reason(subject):
    make_tables(subject, FOUR_GROUPS, subject.target("g <> 'g0' AND luck < x"), 600)
    subject.fit(**BY_GROUP)
    subject.predict("fresh")
    quiet, *others = subject.lab.column(f"SELECT avg({subject.score}) FROM scored GROUP BY g ORDER BY g")
    assert abs(quiet) < 0.06 and others == pytest.approx([0.5] * 3, abs=0.12)
    try:
        subject.predict("fresh", reasons=1, reasons_for="no" if subject.classifies else "low")
    except UsageError as error:
        assert "reasons" in error.cause  # its reasons, if it has any, are rules or cases and not columns
        return
    named = "avg(CASE WHEN reason_1 = 'g' THEN 1e0 ELSE 0e0 END)"
    assert subject.lab.value(f"SELECT {named} FROM scored WHERE g = 'g0' AND x > 0.5") > 0.9


@pytest.mark.sweep
def test_small_groups_that_are_alike_do_as_well_as_one_model(subject):
    event = "x + luck > 1"
    make_tables(subject, "'g' || i % 10", subject.target(event), 400)
    subject.fit(**BY_GROUP | {"by": None})
    pooled = squared_error(subject, event)
    subject.fit(**BY_GROUP)
    assert squared_error(subject, event) < 1.06 * pooled


@pytest.mark.sweep
def test_groups_that_differ_keep_their_own_models_whatever_their_weights(subject):
    event = "(x + luck / 4 > 0.625) = (g = 'g0')"
    make_tables(subject, "'g' || i % 2", subject.target(event), 400)
    subject.lab.table("weighted", "SELECT *, CASE WHEN g = 'g0' THEN 1 ELSE 1000 END AS w FROM t")
    subject.fit(**BY_GROUP)
    plain = squared_error(subject, event)
    subject.fit(table="weighted", weight="w", **BY_GROUP)
    assert plain < 0.13 and squared_error(subject, event) == pytest.approx(plain, abs=0.015)


@pytest.mark.sweep
def test_each_groups_interval_covers_its_share(regressor):
    make_tables(
        regressor, FOUR_GROUPS, "40 + 2 * x + (luck - 0.5) * CASE WHEN g = 'g0' THEN 40 ELSE 4 END", 2400
    )
    regressor.fit(holdout=0.4, **BY_GROUP)
    regressor.predict("fresh", interval=0.9)
    inside = "avg(CASE WHEN y BETWEEN prediction_low AND prediction_high THEN 1e0 ELSE 0e0 END)"
    covered = regressor.lab.column(f"SELECT {inside} FROM scored GROUP BY g")
    assert list(map(float, covered)) == pytest.approx([0.9] * 4, abs=0.09)
