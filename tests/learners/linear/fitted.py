"""Helpers that read the coefficients and predictions of the model that `Lab.fit` stored."""

import numpy as np
import pytest

from tests.lab import reference


def estimates(lab, column="estimate"):
    latest = "version = (SELECT max(version) FROM indb.models)"
    return dict(lab.rows(f"SELECT term, {column} FROM indb.coefficients WHERE {latest}"))


def predictions(lab, columns="prediction"):
    return np.squeeze(np.array(lab.rows(f"SELECT {columns} FROM indb.predict_m('t') ORDER BY id")))


def column_arrays(lab, columns):
    rows = lab.rows(f"SELECT {columns}, y FROM t ORDER BY id")
    return np.array([row[:-1] for row in rows], dtype=float), np.array([row[-1] for row in rows])


def assert_matches_reference(lab, name):
    answer = reference(name)
    for column in ("estimate", "std_error"):
        found = estimates(lab, column)
        expected = {row["term"]: row[column] for row in answer["coefficients"]}
        assert {term: found[term] for term in expected} == pytest.approx(expected, rel=1e-6)
    return answer
