"""k-means and mixtures against scikit-learn, and `indb cluster` as a whole."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from indb import DataError, IndbError, UsageError
from indb.data import encoding_batches
from indb.learners.clusters import fitting
from indb.methods.clustering import kmeans
from tests.invariants.test_properties import tables
from tests.lab import run_cli
from tests.sqlgen.test_dialects import assert_scores_alike

BOTH = pytest.mark.parametrize("algorithm", ["kmeans", "em"])
BELL = "cos(2 * pi() * u(i, {0})) * sqrt(-2 * ln(1 - u(i, {0} + 50)))"
# Synthetic: three groups of a half, a third and a sixth of the rows.
GROUPS = f"""SELECT i AS id, [0, 0, 0, 1, 1, 2][1 + i % 6] AS g, [10, 50, 90][1 + g] + 3 * {BELL.format(1)} AS a,
    [0, 900, 0][1 + g] + 50 * {BELL.format(2)} AS b FROM range({{}}) r(i)"""
MIXED = f"""SELECT * REPLACE (if(id % 7 = 0, NULL, b) AS b),
    if(u(id, 3) < 0.1, NULL, ['O''Brien', '<b>', '是'][1 + g]) AS c,
    DATE '2020-01-01' + (100 * g + 20 * u(id, 4))::INTEGER AS day FROM ({GROUPS})"""


def cluster(lab, **options):
    model = lab.db.cluster("t", **({"name": "m", "exclude": "g"} | options))
    lab.db.predict("m", "t", into="scored", replace=True)
    return model


def matrix(lab, columns, table="scored"):
    return np.array(lab.rows(f"SELECT {columns} FROM {table} ORDER BY id"), dtype=float)


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def text(sections):
    return " ".join(str(part) for each in sections for part in [each.title, *each.lines, *each.rows])


@pytest.mark.parametrize("in_sql", [False, True])
def test_from_the_same_seeds_it_reaches_scikit_learns_centres(lab, monkeypatch, in_sql):
    lab.table(
        "t",
        "SELECT i AS id, u(i, 1) AS a, u(i, 2) ** 2 AS b, 'c' || i % 2 AS c, 1 + i % 3 AS w FROM range(200) r(i)",
    )
    x, w = matrix(lab, "a, b, c = 'c0', c = 'c1'", "t"), matrix(lab, "w", "t")[:, 0]
    x[:, :2] -= np.average(x[:, :2], axis=0, weights=w)
    x[:, :2] /= np.sqrt(np.average(x[:, :2] ** 2, axis=0, weights=w))
    monkeypatch.setattr(kmeans, "seeds", lambda points, count, _: np.hstack([np.ones((count, 1)), x[:count]]))
    if in_sql:
        monkeypatch.setattr(kmeans, "MAX_ITERATIONS", 1)
        monkeypatch.setattr(fitting, "MIN_GAIN", 0)
    found = np.array(cluster(lab, clusters=4, exclude=[], weight="w", scale="standard").predictor.centres)[
        :, 1:
    ]
    expected = KMeans(4, init=x[:4], n_init=1, tol=0).fit(x, sample_weight=w)
    assert expected.n_iter_ > 3
    assert np.array(sorted(found.tolist())) == pytest.approx(
        np.array(sorted(expected.cluster_centers_.tolist())), abs=1e-7
    )
    assert matrix(lab, "distance")[:, 0] == pytest.approx(expected.transform(x).min(axis=1), abs=1e-6)


def test_it_chooses_the_number_and_describes_each_cluster_in_its_own_units(lab):
    lab.table("t", GROUPS.format(300))
    model = cluster(lab)
    assert lab.value("SELECT count(*) FROM scored WHERE prediction <> g + 1") == 0
    assert lab.rows("SELECT cluster, row_count, description FROM indb.clusters ORDER BY 1") == [
        (1, 150, "low a; low b"),
        (2, 100, "high b; high a"),
        (3, 50, "high a; low b"),
    ]
    means = "SELECT value FROM indb.cluster_profiles WHERE feature = 'a' ORDER BY cluster"
    assert lab.column(means) == pytest.approx(lab.column("SELECT avg(a) FROM t GROUP BY g ORDER BY g"))
    expected = silhouette_score(standardised(matrix(lab, "a, b")), matrix(lab, "g")[:, 0])
    assert lab.rows("SELECT clusters, silhouette FROM indb.cluster_trials WHERE is_chosen") == [
        (3, pytest.approx(expected))
    ]
    assert "← chosen" in text(model.sections()) and "overlap (" not in text(model.sections())


@pytest.mark.sweep
def test_rows_without_groups_are_said_to_have_none(lab):
    lab.table("t", f"SELECT {', '.join(f'{BELL.format(k)} AS x{k}' for k in range(6))} FROM range(200) r(i)")
    for algorithm in ("kmeans", "em"):
        model = cluster(lab, exclude=[], algorithm=algorithm)
        assert model.predictor.sizes == [200] and model.sections()[0].lines[0].startswith(
            "No clusters were found"
        )
        asked = cluster(lab, exclude=[], algorithm=algorithm, clusters=3)
        assert len(asked.predictor.sizes) == 3 and "slices of one cloud" in asked.document()["warnings"][0]
        assert not [
            each for each in asked.notes if "separate" in each or "overlap" in each
        ]  # it is said once


def test_a_skewed_amount_is_described_by_its_plain_means(lab):
    amount = f"if(id % 11 = 0, NULL, 20 * 8 ** g * exp(0.3 * {BELL.format(3).replace('i,', 'id,')}))"
    lab.table("t", f"SELECT id, g, a, {amount} AS spend FROM ({GROUPS.format(600)})")
    assert cluster(lab).predictor.encoding.numbers[1].bend
    found = lab.rows(
        "SELECT value, overall FROM indb.cluster_profiles WHERE feature = 'spend' AND statistic = 'mean' ORDER BY cluster"
    )
    expected = (
        "SELECT avg(spend), (SELECT avg(spend) FROM t) FROM scored GROUP BY prediction ORDER BY prediction"
    )
    assert np.array(found) == pytest.approx(np.array(lab.rows(expected)))


@BOTH
def test_a_counted_row_is_as_much_evidence_as_its_rows(lab, algorithm):
    counted = "SELECT (i % 2)::VARCHAR || 'x' AS a, (i // 2)::VARCHAR || 'y' AS b, {} AS n FROM range(4) r(i)"
    lab.table("t", counted.format("if(i IN (0, 3), 450, 50)"))
    assert not cluster(lab, algorithm=algorithm, exclude=[], count="n", clusters=2).warnings
    lab.table("t", counted.format("250 + i"))
    assert cluster(lab, algorithm=algorithm, exclude=[], count="n", clusters=2).warnings


@pytest.mark.parametrize("algorithm", ["kmeans", "em", "som"])
def test_counted_copies_of_noise_are_no_clusters(lab, algorithm):
    columns = ", ".join(f"{BELL.format(k)} AS {name}" for k, name in enumerate("abc", 1))
    lab.table("t", f"SELECT {columns}, 1 + floor(19 * u(i, 9))::INTEGER AS n FROM range(300) r(i)")
    size = {"grid": "3x3"} if algorithm == "som" else {"clusters": 3}
    assert lab.db.cluster("t", algorithm=algorithm, count="n", **size).predictor.p_value > 0.05


def test_counts_on_a_grid_of_numbers_still_show_clusters(lab):
    peaks = " + ".join(f"exp(-((a - {at}) ** 2 + (b - {at}) ** 2) / 12)" for at in (5, 14))
    lab.table("t", f"SELECT a, b, 1 + (60 * ({peaks}))::INTEGER AS n FROM range(20) r(a), range(20) s(b)")
    assert lab.db.cluster("t", count="n", features=["a", "b"], clusters=2).predictor.p_value < 0.001


@pytest.mark.parametrize("gaps", ["id = 5", "id % 9 = 0"])
def test_a_mixture_keeps_its_correlations_where_some_rows_lack_a_number(lab, gaps):
    along, across = BELL.format(1), BELL.format(2)
    rows = (
        f"SELECT i AS id, i % 2 AS g, 2 * {along} AS a, a + 4 * g + 0.4 * {across} AS b FROM range(500) r(i)"
    )
    lab.table("t", f"SELECT * REPLACE (if({gaps}, NULL, a) AS a) FROM ({rows})")
    mixture = cluster(lab, algorithm="em").predictor.mixture
    assert adjusted_rand_score(*matrix(lab, "g, prediction", "(FROM scored WHERE a IS NOT NULL)").T) == 1
    # With a missing, a row's density is the marginal one of b.
    b, found = matrix(lab, "b, probability_1", "(FROM scored WHERE a IS NULL)").T
    b = mixture.encoding.numbers[1].encode(b)
    first, second = (
        each.share * norm.pdf(b, each.means[1], each.variances[1] ** 0.5) for each in mixture.components
    )
    assert found == pytest.approx(first / (first + second))


def test_numbers_can_keep_their_units(lab):
    lab.table("t", GROUPS.format(120))
    cluster(lab, clusters=3, scale="none")
    assert lab.value("SELECT sum(distance * distance) FROM scored") == pytest.approx(
        KMeans(3, n_init=10, random_state=0).fit(matrix(lab, "a, b")).inertia_
    )


def test_a_sample_is_finished_on_all_rows_and_finds_a_few_far_ones(lab, monkeypatch):
    monkeypatch.setattr(encoding_batches, "HELD_VALUES", 4000)
    lab.table("t", f"SELECT * REPLACE (if(id % 5000 = 7, 1e5 + id, b) AS b) FROM ({GROUPS.format(20_000)})")
    model = cluster(lab, clusters=4, scale="standard")
    assert model.predictor.sizes == lab.column(
        "SELECT count(*) FROM scored GROUP BY prediction ORDER BY prediction"
    )
    assert model.predictor.sizes[3] == 4 and "Cluster 4 holds under" in text(model.sections())
    centres = lab.column("SELECT centre FROM indb.cluster_profiles WHERE feature = 'a' ORDER BY cluster")
    assert centres == pytest.approx(
        lab.column("SELECT avg(a) FROM scored GROUP BY prediction ORDER BY prediction")
    )


@pytest.mark.parametrize(("covariance", "theirs"), [(None, "full"), ("diagonal", "diag")])
def test_the_mixture_matches_scikit_learns(lab, covariance, theirs):
    a, b = BELL.format(1), BELL.format(2)
    lab.table(
        "t",
        f"SELECT i AS id, i % 3 = 0 AS g, {a} + 4 * g::INT AS a, if(g, a, -a) + {b} / 2 AS b FROM range(900) r(i)",
    )
    cluster(lab, algorithm="em", covariance=covariance, clusters=covariance and 2)
    x = standardised(matrix(lab, "a, b"))
    expected = GaussianMixture(2, covariance_type=theirs, tol=1e-8, n_init=2, random_state=0).fit(x)
    largest = expected.weights_.argmax()
    assert matrix(lab, "probability_1")[:, 0] == pytest.approx(
        expected.predict_proba(x)[:, largest], abs=0.01
    )
    assert lab.value("SELECT bic FROM indb.cluster_trials WHERE is_chosen") == pytest.approx(
        expected.bic(x), abs=1
    )
    if theirs == "full":
        own = expected.predict(x)
        gaps = x - expected.means_[own]
        squares = np.einsum("ri,rij,rj->r", gaps, expected.precisions_[own], gaps)
        assert matrix(lab, "distance")[:, 0] == pytest.approx(np.sqrt(squares), abs=0.01)


def scores_alike(lab, algorithm):
    lab.table("t", MIXED.format(180))
    model = cluster(lab, algorithm=algorithm, clusters=3)
    assert lab.db.model("m") == model and model.predictor.sizes == [90, 60, 30]
    expected = matrix(lab, "prediction, distance")
    assert adjusted_rand_score(expected[:, 0], matrix(lab, "g")[:, 0]) == 1
    for source in (lab.scored_by_function("m", "t"), lab.native(lab.db.export("m"))):
        assert matrix(lab, "prediction, distance", source) == pytest.approx(expected)
    return model


@BOTH
def test_every_command_works_on_mixed_columns(lab, tmp_path, algorithm):
    model = scores_alike(lab, algorithm)
    assert lab.types("scored")["prediction"] == "INTEGER" and [each.name for each in model.left_out] == [
        "g",
        "id",
    ]
    assert "c = O'Brien" in text(model.sections()) and "2020-01-1" in text(lab.db.show("m").sections())
    means = lab.column(
        "SELECT value FROM indb.cluster_profiles WHERE feature = 'b' AND statistic = 'mean' ORDER BY cluster"
    )
    assert means == pytest.approx(lab.column("SELECT avg(b) FROM t GROUP BY g ORDER BY g"), abs=1e-5)
    lab.db.predict("m", "t", into="why", reasons=1)
    assert lab.value("SELECT min(reason_1_effect) FROM why") > 0
    lab.db.predict("m", "t", into="why", reasons=1, reasons_for=3, replace=True)
    first, _, third = lab.column("SELECT avg(coalesce(reason_1_effect, 0)) FROM why GROUP BY g ORDER BY g")
    assert third > 2 * first
    lab.db.report("m", out=tmp_path / "m.html")
    assert "c = &lt;b&gt;" in (tmp_path / "m.html").read_text(encoding="utf-8")
    with pytest.raises(UsageError, match="m has no target"):
        lab.db.evaluate("m", "t")

    lab.table("t", "SELECT 1 AS id, 1e300 AS a, 'nan'::DOUBLE AS b, 'new' AS c, NULL::DATE AS day")
    assert np.isfinite(matrix(lab, "prediction, distance", lab.scored_by_function("m", "t"))).all()
    document = json.loads(lab.db.export("m", format="json"))
    (tmp_path / "m.json").write_text(json.dumps(document), encoding="utf-8")
    lab.db.import_model(tmp_path / "m.json", name="again")
    assert lab.db.model("again").predictor == model.predictor
    document["predictor"]["means"][0].pop()
    (tmp_path / "m.json").write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(IndbError, match="do not match"):
        lab.db.import_model(tmp_path / "m.json", name="damaged")


@BOTH
def test_on_postgres(postgres, algorithm):
    scores_alike(postgres, algorithm)


@BOTH
def test_on_spark(spark, algorithm):
    scores_alike(spark, algorithm)


@BOTH
def test_other_dialects_score_alike(lab, algorithm):
    lab.table("t", MIXED.format(60))
    cluster(lab, algorithm=algorithm, clusters=3)
    assert_scores_alike(lab, "sqlite")


@pytest.mark.sweep
@BOTH
def test_the_order_of_the_rows_changes_nothing(lab, algorithm):
    found = []
    for order in ("id", "a"):
        lab.table("t", f"{MIXED.format(150)} ORDER BY {order}")
        cluster(lab, algorithm=algorithm, clusters=7, restarts=1, seed=3)
        found.append(matrix(lab, "prediction, distance"))
    assert found[0] == pytest.approx(found[1], abs=1e-6)


@BOTH
def test_what_the_data_lacks_is_said(lab, algorithm):
    for query, clusters, message in (
        ("SELECT u(i, 1) AS x FROM range(0) r(i)", 2, "has no rows"),
        ("SELECT u(i, 1) AS x FROM range(3) r(i)", 5, r"too few rows \(3\) for 5 clusters"),
        ("SELECT i AS id, 1 AS one FROM range(50) r(i)", 2, r"one \(the same in every row\)"),
        ("SELECT i % 3 AS x FROM range(50) r(i)", 4, "only 3 different values"),
    ):
        lab.table("t", query)
        with pytest.raises(DataError, match=message):
            lab.db.cluster("t", algorithm=algorithm, clusters=clusters)
    for options, message in (
        ({"target": "x"}, "no option"),
        ({"scale": "none", "covariance": "full"}, "does not apply"),
    ):
        with pytest.raises(UsageError, match=message):
            lab.db.cluster("t", algorithm=algorithm, **options)
    with pytest.raises(UsageError, match="Use indb cluster"):
        lab.db.fit("t", algorithm=algorithm)


@pytest.mark.sweep
@BOTH
@settings(max_examples=settings().max_examples // 2, suppress_health_check=list(HealthCheck))
@given(query=tables(classifies=True), clusters=st.sampled_from([None, 1, 3]))
def test_any_table_gives_clusters_or_a_clear_error(lab, algorithm, query, clusters):
    lab.table("t", query)
    try:
        model = cluster(lab, algorithm=algorithm, clusters=clusters, exclude=[], restarts=2)
    except DataError as error:
        assert error.remedy
        return
    assert lab.db.model("m") == model and model.sections(brief=False)
    sizes = lab.column(
        "SELECT count(*) FROM scored WHERE isfinite(distance) GROUP BY prediction ORDER BY 1 DESC"
    )
    assert sizes == [size for size in model.predictor.sizes if size]


@pytest.mark.sweep
def test_from_the_command_line(tmp_path):
    (tmp_path / "pets.csv").write_text("kg,kind\n" + "4,cat\n5,cat\n30,dog\n" * 4, encoding="utf-8")
    done = run_cli("cluster", "--table", "pets.csv", "--clusters", 2, cwd=tmp_path)
    assert done.returncode == 0 and "pets_kmeans@1" in done.stdout and "kind = dog" in done.stdout


@pytest.mark.parametrize(
    "options",
    [{"clusters": 2}, {"algorithm": "em", "clusters": 2}, {"algorithm": "som", "grid": "2x2"}],
    ids=str,
)
@pytest.mark.sweep
def test_a_weight_counts_in_the_shares_of_a_category(lab, options):
    rows = "SELECT u(i, 1) + 9 * (i % 2) AS a, 'c' || i % 2 AS c, 1 + 8 * (i % 2) AS w FROM range(200) r(i)"
    lab.table("t", rows)
    model = lab.db.cluster("t", weight="w", **options)
    overall = {each.name: each.overall for each in model.predictor._traits()}
    assert [overall["c = c0"], overall["c = c1"]] == pytest.approx([0.1, 0.9])
    assert options != {"clusters": 2} or "explain 99% of the variance" in str(model)


@pytest.mark.sweep
def test_means_of_a_narrow_column_get_the_digits_that_tell_them_apart(lab):
    lab.table(
        "t", "SELECT 9 * (i % 2) + u(i, 1) AS a, 2007 + i % 2 * 0.5 + u(i, 2) / 99 AS x FROM range(200) r(i)"
    )
    text = str(lab.db.cluster("t", clusters=2))
    assert "2,007.50" in text and "2,007.25" in text
