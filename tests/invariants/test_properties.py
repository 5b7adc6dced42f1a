"""Any table gives a model whose SQL scores every row, or a clear error."""

import math
import re

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from indb import DatabaseError, DataError

NAMES = [
    "select",
    "a b",
    'q"',
    "it's",
    "node",
    "probability",
    "rowid",
    "t",
    "是",
    "x.y",
    "%s",
    "?",
    "code0",
    "weight",
    "[b]",
]
VALUES = {
    "DOUBLE": [
        "0",
        "-0.0",
        "1",
        "0.1",
        "-2.5",
        "1e-300",
        "5e-324",
        "1e99",
        "1.7e308",
        "-1.7e308",
        "nan",
        "inf",
    ],
    "FLOAT": ["0.1", "0.2", "3e38", "-inf"],
    "BIGINT": ["0", "1", "2", "-9223372036854775808", "9223372036854775807", "9007199254740993"],
    "DECIMAL(38,10)": ["0.1", "0.1000000001", "-9999999999999999999999999999"],
    "BOOLEAN": ["true", "false"],
    "VARCHAR": ["", " ", "NULL", "a", "A", "1", "2.5", "1e999", "';--", "\\", "\n", "😀"],
    "DATE": ["2024-02-29", "0001-01-01", "9999-12-31", "1969-12-31", "infinity"],
    "TIMESTAMP": ["2024-01-01 00:00:00.000001", "2024-01-01", "1000-01-01", "-infinity"],
    "TIME": ["00:00:00", "12:30:00.5", "24:00:00"],
    "UUID": ["00000000-0000-0000-0000-000000000001", "ffffffff-0000-0000-0000-000000000001"],
    "INTEGER[]": ["[]", "[1]"],
}


@st.composite
def columns(draw, kinds, index):
    kind = draw(st.sampled_from(kinds))
    pool = draw(st.lists(st.sampled_from([None, *VALUES[kind]]), min_size=2, max_size=6, unique=True))
    listed = ", ".join("NULL" if each is None else "'" + each.replace("'", "''") + "'" for each in pool)
    pick = draw(st.sampled_from(["u(i, 0)", f"u(i, {index})"]))
    return f"[{listed}][1 + floor({len(pool)} * {pick})::INTEGER]::{kind}"


@st.composite
def tables(draw, classifies):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    parts = [
        draw(columns(list(VALUES), at)) + ' AS "' + name.replace('"', '""') + '"'
        for at, name in enumerate(names, 1)
    ]
    target = draw(columns(list(VALUES)[:-1] if classifies else list(VALUES)[:4], 9))
    return f"SELECT {', '.join(parts)}, {target} AS y FROM range({draw(st.sampled_from([45, 12, 3]))}) r(i)"


def assert_fair_refusal(lab, error):
    """A table may be refused only for something that it lacks, or for a target that the task cannot take."""
    assert error.remedy
    if "no column to learn from" in error.cause:
        numbers = [
            name for name, kind in lab.types("t").items() if kind in ("DOUBLE", "FLOAT") and name != "y"
        ]
        for name in ('"' + each.replace('"', '""') + '"' for each in numbers):
            common = f"SELECT 1 FROM t WHERE isfinite({name}) AND y IS NOT NULL GROUP BY {name} HAVING count(*) > 9"
            assert len(lab.rows(common)) < 2, error
    else:
        assert re.search(r'"y"|\by\b|rows?\b', error.cause), error


def test_any_table(subject):
    fitted = []

    @settings(max_examples=settings().max_examples // 2, suppress_health_check=list(HealthCheck))
    @given(tables(subject.classifies), st.sampled_from([0, 0.3]))
    @example(
        "SELECT i % 2 AS x, [0.1, 9999999999999999999999999999][1 + x]::DECIMAL(38, 10) AS y FROM range(9) r(i)",
        0,
    )
    @example("SELECT i % 2 AS x, (i = 0)::INTEGER * 5e-324 AS y FROM range(9) r(i)", 0)
    def check(query, holdout):
        subject.lab.table("t", query)
        try:
            model = subject.fit(holdout=holdout, replace=True)
            subject.predict()
        except DataError as error:
            assert_fair_refusal(subject.lab, error)
            return
        except DatabaseError as error:  # PostgreSQL refuses to round a tiny product to 0
            assert "out of range" in error.cause and error.remedy.startswith("Rescale")
            return
        assert subject.lab.db.model("m") == model and model.sections(brief=False)
        fitted.append(query)
        value = "probability" if subject.classifies else "prediction"
        for is_missing, score in subject.lab.rows(f"SELECT prediction IS NULL, {value} FROM scored"):
            assert not is_missing and math.isfinite(score)
            assert 0 <= score <= 1 or not subject.classifies

    check()
    assert len(fitted) >= 3
