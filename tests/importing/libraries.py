"""Synthetic rows for the other libraries to train on, and a comparison of their predictions with indb's."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["x", "money", "single", "count", "mostly zero", "gaps"]
LEVELS = {"colour": ["red", "Red", "blue", "O'Brien", "", "green "], "branch": [10, 20, 35, 70]}
ROWS = 600


def training_rows():
    """Return a frame with awkward columns, and targets of every task: `y`, `grade`, `amount` and `claims`."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "x": random.normal(size=ROWS),
            "colour": random.choice(LEVELS["colour"], ROWS),
            "money": random.lognormal(9, 1, ROWS).round(2),
            "single": random.normal(size=ROWS).round(1).astype("float32"),
            "count": random.integers(0, 9, ROWS),
            "mostly zero": random.normal(size=ROWS) * (random.random(ROWS) < 0.5),
            "branch": random.choice(LEVELS["branch"], ROWS),
            "gaps": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS)),
            "flag": random.random(ROWS) < 0.4,
        }
    )
    rows.loc[random.random(ROWS) < 0.1, "colour"] = np.nan
    signal = (
        rows.x + np.log(rows.money) - 9 + rows.single + (rows["count"] % 3 == 0) + 1.5 * (rows["mostly zero"] == 0)
        + rows.gaps.fillna(2) + 2 * rows.colour.isin(["red", ""]) - 2 * rows.colour.isna() - 2 * (rows.branch == 35)
        + rows.flag + random.normal(size=ROWS) - 2
    )  # fmt: skip
    grade = np.array(["low", "fair", "good", "best"])[np.searchsorted([-2, 0, 2], signal)]
    claims = random.poisson(np.exp(signal / 5)) + 1
    return rows.assign(y=(signal > 0).astype(int), grade=grade, amount=signal / 4 + 3, claims=claims)


TRAINING = training_rows()
COLUMNS = list(TRAINING.columns[:9])


def awkward_rows(thresholds=(), missing=True, unseen=True, infinite=False):
    """Return the training rows, and copies with one odd value each. `thresholds` are pairs of a column and a number."""
    random, odd = np.random.default_rng(1), []
    for column, threshold in thresholds:
        single = np.float32(threshold)
        singles = [
            float(each) for each in (np.nextafter(single, -np.inf), single, np.nextafter(single, np.inf))
        ]
        # Rounding to four bytes changes its direction halfway between two such floats.
        points = [threshold, *singles, (singles[0] + singles[1]) / 2, (singles[1] + singles[2]) / 2]
        odd += [
            (column, np.nextafter(point, toward)) for point in points for toward in (-np.inf, point, np.inf)
        ]
    values = [0.0, -0.0, 1e-36, -1e-36, 1e-30, -999.0, *[np.nan] * missing, *[np.inf, -np.inf] * infinite]
    odd += [(column, value) for column in NUMBERS for value in values * 4]
    odd += [("colour", each) for each in ["RED", "green", "violet"] * 8 * unseen]
    odd += [("branch", each) for each in [-1, 0, 11, 5000] * 8 * unseen]
    rows = TRAINING.iloc[random.integers(0, ROWS, len(odd))].astype({"count": float}).reset_index(drop=True)
    columns = {name: rows[name].to_numpy(copy=True) for name in COLUMNS}
    for index, (column, value) in enumerate(odd):
        columns[column][index] = value
    return pd.concat([TRAINING, rows.assign(**columns)], ignore_index=True).astype({"colour": "str"})


def with_categories(rows, columns=COLUMNS, ordered=False):
    """Return the model's columns, with pandas categories whose order is not the sorted one."""
    known = {name: rows[name].where(rows[name].isin(levels)) for name, levels in LEVELS.items()}
    coded = {name: pd.Categorical(values, LEVELS[name], ordered) for name, values in known.items()}
    return rows.assign(**coded)[columns]


def prepared(numbers=None, categories=None, **options):
    return make_column_transformer(
        (numbers or make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (categories or OneHotEncoder(handle_unknown="ignore"), ["colour", "branch"]),
        remainder="passthrough",
        **options,
    )


def store(lab, name, rows):
    lab.db.load(rows.assign(id=np.arange(len(rows))), name, replace=True)


def imported(lab, model, target, rows=TRAINING, **options):
    store(lab, "t", rows)
    return lab.db.import_model(model, "t", **{"name": "m", "target": target, "replace": True} | options)


def scores(lab, rows, classes=()):
    """Return indb's predictions for the rows: a number each, or the probability of each of these classes."""
    store(lab, "new", rows)
    scored = lab.db.predict("m", "new", replace=True, allow_unusable=True).to_pandas().sort_values("id")
    return scored[[f"probability_{each}" for each in classes] or "prediction"].to_numpy()


def assert_same(lab, rows, expected, classes=()):
    """`expected` is the library's own prediction. Of two classes, it may hold only the second one's probability."""
    found = scores(lab, rows, classes)
    found = found[:, -1] if found.ndim > np.ndim(expected) else found
    assert len(np.unique(found)) > 2
    assert (np.abs(found - expected) / np.maximum(np.abs(expected), 1)).max() < 1e-6


def assert_same_as_estimator(lab, estimator, rows, given):
    if hasattr(estimator, "classes_"):
        assert_same(lab, rows, estimator.predict_proba(given), list(estimator.classes_))
    else:
        assert_same(lab, rows, estimator.predict(given))
