"""Flags, NULLs, redundant columns and copied rows, on synthetic tables whose groups are known."""

import numpy as np
import pandas as pd
import pytest

import indb

ROWS = 450
CENTRES = np.array([[0, 0, 0], [7, 7, 0], [0, 7, 7]])


@pytest.fixture
def db():
    with indb.connect(":memory:") as database:
        yield database


def table(random, groups=1, rows=ROWS):
    values = CENTRES[random.integers(0, groups, rows)] + random.normal(size=(rows, 3))
    return pd.DataFrame(values, columns=["a", "b", "c"])


def with_two_names(frame, random):
    code = random.choice(list("wxyz"), len(frame))
    return frame.assign(code=code, spelled=np.char.add(code, " in full"))


BLEMISHES = {
    "rare flag": lambda frame, random: frame.assign(flag=(random.random(ROWS) < 0.05).astype(int)),
    "mostly zero": lambda frame, random: frame.assign(
        spent=random.lognormal(3, 1, ROWS) * (random.random(ROWS) < 0.3)
    ),
    "left join": lambda frame, random: frame.join(
        table(random).add_prefix("other_").assign(kind=random.choice(["p", "q"], ROWS)).iloc[90:]
    ),
    "two names": with_two_names,
    "band": lambda frame, random: frame.assign(band=np.where(frame.a > 0.5, "high", "low")),
    "copies": lambda frame, random: pd.concat([frame[:150]] * 4),
}


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("kind", BLEMISHES)
@pytest.mark.parametrize("algorithm", ["kmeans", pytest.param("em", marks=pytest.mark.sweep)])
def test_a_blemish_adds_no_cluster(db, algorithm, kind, groups):
    random = np.random.default_rng(0)
    model = db.cluster(BLEMISHES[kind](table(random, groups), random), name="m", algorithm=algorithm)
    assert len(model.predictor.sizes) == groups


@pytest.mark.sweep
def test_a_number_with_two_values_scores_as_a_boolean_does(db):
    random = np.random.default_rng(0)
    frame, flag = table(random), random.random(ROWS) < 0.03
    frames = [frame.assign(flag=each) for each in (flag, flag * 1, flag * 2.5 + 1)]
    first, *others = (db.outliers(each, name="m").predict(each).score.to_numpy() for each in frames)
    assert all(each == pytest.approx(first) for each in others)


@pytest.mark.sweep
def test_a_lone_negative_amount_is_an_outlier_but_a_common_one_is_not(db):
    random = np.random.default_rng(0)
    frame = table(random).assign(amount=random.lognormal(5, 1, ROWS))
    frame.loc[0, "amount"] = -120
    assert db.outliers(frame, name="m").predict(frame).prediction[0]
    frame.loc[:40, "amount"] = -random.uniform(50, 200, 41)
    assert db.outliers(frame, name="m").predict(frame).prediction[:41].sum() <= 3


@pytest.mark.sweep
def test_the_default_outlier_model_fits_clickhouse(db):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 6))).add_prefix("x")
    assert len(str(db.export(db.outliers(frame, name="m"), dialect="clickhouse", table="t"))) < 262_144


def test_copied_baskets_give_no_rules(db):
    frame = pd.DataFrame(np.random.default_rng(1).random((200, 10)) < 0.3).add_prefix("item")
    model = db.associate(pd.concat([frame] * 4), name="m")
    assert len(model.to_pandas()) == 0
    assert "75% of the rows are copies" in str(model)


def test_popular_baskets_are_no_copies(db):
    random = np.random.default_rng(0)
    bundles = random.random((150, 20)) < 0.3
    frame = pd.DataFrame(bundles[random.integers(0, 150, 900)]).add_prefix("item")
    assert "copies" not in str(db.associate(frame, name="m"))


@pytest.mark.parametrize("sizes", [[10] * 6, [200, 200, 7]])
def test_small_distant_groups_are_all_kept(db, sizes):
    centres = 12 * np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]])[: len(sizes)]
    values = np.repeat(centres, sizes, axis=0) + np.random.default_rng(0).normal(size=(sum(sizes), 2))
    assert db.cluster(pd.DataFrame(values, columns=["a", "b"]), name="m").predictor.sizes == sizes


def test_a_lone_negative_age_is_an_outlier_but_the_end_of_a_tail_is_not(db):
    random = np.random.default_rng(0)
    frame = table(random).assign(age=random.uniform(18, 80, ROWS), margin=abs(random.normal(2, 1, ROWS)))
    frame.loc[:1, ["a", "b", "c", "age", "margin"]] = [[0, 0, 0, -3, 2], [0, 0, 0, 50, -0.1]]
    scored = db.outliers(frame, name="m").predict(frame)
    assert scored.score.idxmax() == 0
    assert not scored.prediction[1]


@pytest.mark.parametrize("mean_visits", [2, 3, 4])
def test_a_count_and_its_amount_that_are_zero_together_make_no_clusters(db, mean_visits):
    random = np.random.default_rng(0)
    visits = random.poisson(mean_visits, 1200)
    frame = table(random, rows=1200)[["a"]].assign(
        visits=visits, total=visits * random.lognormal(3, 0.5, 1200)
    )
    assert db.cluster(frame, name="m").predict(frame).prediction.nunique() == 1


def test_irrelevant_categories_merge_no_segments(db):
    random, rows = np.random.default_rng(0), 900
    segment = random.choice(3, rows, p=[0.55, 0.3, 0.15])
    frame = pd.DataFrame(
        {
            "age": random.normal(np.array([25, 45, 66])[segment], 4),
            "spend": random.lognormal(np.array([3, 5, 6.5])[segment], 0.3),
            "visits": random.poisson(np.array([3, 20, 9])[segment]),
            "sex": random.choice(["m", "f"], rows),
            "region": random.choice(list("NSEW"), rows),
        }
    )
    assert (db.cluster(frame, name="m").predict(frame).prediction == segment + 1).mean() > 0.97
