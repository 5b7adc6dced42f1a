"""Public files, as their publishers saved them."""

import pytest

from tests.lab import shared


@pytest.fixture
def published(lab, load):
    def read_and_fit(name, target=None, **options):
        result = load(shared(f"data/raw/{name}"), **options)
        return result, lab.db.fit("t", target=target, max_depth=4)

    return read_and_fit


def roles(model):
    return {feature.name: feature.role for feature in model.predictor.features}


def test_bank(published):
    result, model = published("bank.csv")
    assert len(result.rows) == 4_521 and model.target.labels == ["no", "yes"]
    assert roles(model)["default"] == "category"


@pytest.mark.sweep
def test_adult(published):
    result, model = published("adult.data")
    assert len(result.rows) == 32_561 and result.rows[0][:3] == (39, "State-gov", 77516)
    assert result.column("column2").count(None) == 1_836 and model.target.labels == ["<=50K", ">50K"]


def test_telco(published):
    result, model = published("Telco-Customer-Churn.csv")
    assert len(result.rows) == 7_043 and result.column("TotalCharges").count(None) == 11
    assert result.types["TotalCharges"] == "DOUBLE" and "customerID" not in roles(model)


def test_loans(published):
    result, model = published("loansData.csv", "Interest.Rate")
    assert len(result.rows) == 2_500 and result.types["Monthly.Income"] == "DOUBLE"
    assert (result.column("Interest.Rate")[0], result.column("FICO.Range")[0]) == (8.9, "735-739")
    assert model.target.task == "regression"


def test_forest_fires(published):
    result, model = published("Algerian_forest_fires_dataset_UPDATE.csv")
    assert len(result.rows) == 244 and model.target.labels == ["fire", "not fire"]
    assert all(f"line {line}" in result.notes for line in (1, 126, 127, 171))
    assert roles(model)["DC"] == roles(model)["RH"] == "number"


@pytest.mark.sweep
def test_air_quality(published):
    result, model = published("AirQualityUCI.xlsx", "CO(GT)", null=-200)
    assert (len(result.rows), len(result.types)) == (9_357, 15)
    assert not any(-200 in row for row in result.rows) and model.skipped_rows == {"no value in CO(GT)": 1_683}


def test_hypothyroid(published):
    result, model = published("hypothyroid.arff")
    assert result.column("TBG") == [None] * 3_772 and result.column("sex").count(None) == 150
    assert model.target.classes == 4


def test_heart_scale(published):
    result, model = published("heart_scale")
    assert (len(result.rows), len(roles(model))) == (270, 13) and result.column("f11")[0] == 0
    assert model.target.labels == [-1, 1]
