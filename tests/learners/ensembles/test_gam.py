"""The additive model, on synthetic tables whose true curves are known."""

import re

import msgspec
import numpy as np
import pytest

from indb import UsageError
from indb.learners.ensembles.additive.kernels import window_step
from indb.learners.ensembles.additive.lanes import BAGS
from indb.learners.ensembles.additive.predictor import GamPredictor

ROWS = """SELECT id, a, b, c, g, {} AS y FROM (SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b,
    CASE WHEN i % 9 > 0 THEN u(i, 3) END AS c, 'g' || i % 4 AS g, sqrt(12) * (u(i, {seed}) - 0.5) AS noise
    FROM range({rows}) r(i))"""
ADDITIVE = "sin(6 * a) + 2 * (b > 0.5)::INTEGER + (c IS NULL)::INTEGER + (g = 'g1')::INTEGER + noise / 2"
CROSSED = f"{ADDITIVE} + 2 * ((a > 0.5) = (g < 'g2'))::INTEGER"


def rows(target, count=2000, seed=9):
    return ROWS.format(target, rows=count, seed=seed)


def curve(lab, feature):
    """The middle, the effect and the interval of each of a number's inner bins."""
    query = """SELECT (above + up_to) / 2, effect, low, high FROM indb.gam_curves
        WHERE feature = ? AND above + up_to IS NOT NULL AND version = (SELECT max(version) FROM indb.gam_curves)"""
    return np.transpose(lab.rows(query, feature))


def test_a_wave_and_a_step_are_found_and_no_pair_is_invented(lab):
    model = lab.fit("gam", rows=rows(ADDITIVE))
    x, effect, *_ = curve(lab, "a")
    assert np.std(effect - np.sin(6 * x)) < 0.06
    x, effect, *_ = curve(lab, "b")
    assert np.std((effect - np.sign(x - 0.5))[np.abs(x - 0.5) > 0.02]) < 0.06
    of_null = "SELECT effect, row_count FROM indb.gam_curves WHERE bin = 'c is NULL'"
    assert lab.rows(of_null) == [(pytest.approx(8 / 9, abs=0.1), 223)]
    assert model.predictor.size() == "4 curves"


def test_a_pair_is_found_though_neither_column_matters_alone(lab):
    target = "CASE WHEN ((a > 0.5) = (b > 0.5)) = (noise < 1.5) THEN 'yes' ELSE 'no' END"
    model = lab.fit("gam", rows=rows(target), holdout=0.3)
    assert model.metrics["accuracy"] > 0.88 and "pair: a and b" in str(model).replace("pairs", "pair")
    assert lab.fit("gam", holdout=0.3, pairs=0).metrics["accuracy"] < 0.6


def test_the_catalog_gives_the_predictions_and_the_effects(lab):
    lab.fit("gam", rows=rows(CROSSED), features="a,g")
    lab.db.predict("m", "t", into="scored", explain=True)
    of_a = "c.feature = 'a' AND c.bin_number > 0 AND a > coalesce(above, -1) AND a <= coalesce(up_to, 2)"
    own_a, own_g = (
        np.array(lab.column(f"SELECT effect FROM t JOIN indb.gam_curves c ON {on} ORDER BY id"))
        for on in (of_a, "c.feature = 'g' AND level = g")
    )
    # The text of a pair's bin is close enough to SQL to find each row's cell.
    cells = lab.rows("SELECT bin, other_bin, effect, row_count FROM indb.gam_pairs WHERE row_count > 0")
    a, g = map(np.array, zip(*lab.rows("SELECT a, g FROM t ORDER BY id"), strict=True))
    of_pair = np.zeros(len(a))
    for text, other, effect, count in cells:
        words = text.split()
        low = float(words[0]) if len(words) == 5 else float(words[2]) if words[1] == ">" else -1
        inside = (a > low) & (a <= (2 if words[1] == ">" else float(words[-1]))) & (g == other[-2:])
        of_pair[inside] = effect
        assert inside.sum() == count
    base = lab.value("SELECT effect FROM indb.gam_curves WHERE feature IS NULL")
    found = lab.rows("SELECT prediction, effect_base, effect_a, effect_g FROM scored ORDER BY id")
    expected = base + own_a + own_g + of_pair, np.full(len(a), base), own_a + of_pair / 2, own_g + of_pair / 2
    assert np.transpose(found) == pytest.approx(np.array(expected)) and np.std(of_pair) > 0.9
    assert [each.mean() for each in (own_a, own_g, of_pair)] == pytest.approx([0, 0, 0], abs=1e-3)


@pytest.mark.sweep
def test_the_intervals_cover_the_true_curve(lab):
    covered, widths = [], []
    for seed in range(10, 16):
        lab.fit("gam", rows=rows("sin(6 * a) + noise", 1500, seed), features="a,b", pairs=0)
        x, _, low, high = curve(lab, "a")
        truth = np.sin(6 * x) - lab.value("SELECT avg(sin(6 * a)) FROM t")
        covered.append(np.mean((low <= truth) & (truth <= high)))
        widths.append(np.mean(high - low))
    assert 0.85 < np.mean(covered) < 0.995 and np.mean(widths) < 0.6


def test_values_that_training_never_saw_count_as_average(lab):
    lab.fit("gam", rows=rows(CROSSED, 800))
    lab.table("new", "SELECT NULL::DOUBLE AS a, 0.7 AS b, 0.5 AS c, 'g9' AS g")
    lab.db.predict("m", "new", into="scored", explain=True)
    assert lab.rows("SELECT effect_a, effect_g, effect_b > 0.5 FROM scored") == [(0, 0, True)]


def test_a_step_is_the_mean_of_the_boxes_proposals():
    random = np.random.default_rng(0)
    sums = np.stack([random.uniform(0, 9, (5, 4, BAGS)), random.normal(size=(5, 4, BAGS))], axis=2)
    down, across = np.array([[0, 1], [1, 5], [1, 3], [2, 5]]), np.array([[0, 4], [1, 2], [2, 4]])
    priors = random.uniform(size=4), random.uniform(size=3)
    votes, proposals = np.ones((5, 4, BAGS)), np.zeros((5, 4, BAGS))
    for (top, bottom), first in zip(down, priors[0], strict=True):
        for (left, right), second in zip(across, priors[1], strict=True):
            hessian, gradient = sums[top:bottom, left:right].sum(axis=(0, 1))
            vote = first * second * ((gradient**2 / (hessian + 3) + 0.5) / 0.7) ** 2
            votes[top:bottom, left:right] += vote
            proposals[top:bottom, left:right] += vote * gradient / (hessian + 3)
    step = np.empty((5, 4, BAGS))
    window_step(sums, down, priors[0], across, priors[1], 3.0, 0.5, 0.7, step, np.empty(BAGS))
    assert step == pytest.approx(proposals / votes)


@pytest.mark.parametrize(
    "target", [CROSSED, pytest.param(f"'<i>' || ntile(3) OVER (ORDER BY {CROSSED})", marks=pytest.mark.sweep)]
)
def test_every_curve_is_drawn_with_names_as_text(lab, tmp_path, target):
    columns = "id, DATE '2020-01-01' + (a * 900)::INTEGER AS a, exp(12 * b) AS \"<b>$x$\", c, g, y"
    model = lab.fit("gam", rows=f"SELECT {columns} FROM ({rows(target, 900)})", no_date_parts=True)
    html, shown = model._repr_html_(), str(lab.db.show("m"))
    drawn = len(model.predictor.curves) + min(len(model.predictor.pairs), 6)
    assert html.count("<svg") == drawn > 4 and "&lt;b&gt;$x$" in html and "<b>$" not in html
    assert "<i>1" not in html and "NULL in 100 of the rows" in html and "column is skewed" in html
    assert model.predictor.pairs and "<image" not in html  # a report would block it
    assert shown.count("●") > 25 and "c is NULL" in shown and "The pairs" in shown
    with pytest.raises(UsageError, match="applies to trees"):
        lab.db.show("m", picture=str(tmp_path / "m.svg"), depth=2)


@pytest.mark.sweep
def test_show_writes_a_sheet_of_the_curves(lab, tmp_path):
    lab.fit("gam", rows=rows(CROSSED, 600), features="a,g")
    lab.db.show("m", picture=str(tmp_path / "m.svg"))
    assert "a and g" in (tmp_path / "m.svg").read_text()


def test_a_damaged_model_is_refused(lab):
    stored = msgspec.json.encode(lab.fit("gam", rows=rows(CROSSED, 600)).predictor)
    for damage in (
        lambda model: model["curves"][0]["edges"].pop(),
        lambda model: model["pairs"][0]["effects"][0].pop(),
        lambda model: model["pairs"][0]["bins"][0].append(0),
        lambda model: model["base"].append(0.0),
    ):
        damage(model := msgspec.json.decode(stored))
        with pytest.raises(msgspec.ValidationError, match=r"match|fit"):
            msgspec.convert(model, GamPredictor)


def test_a_level_without_events_does_not_look_certain(lab):
    rare = "SELECT u(i, 1) AS a, 'k' || i % 40 AS branch, u(i, 2) < 0.1 * a ** 4 AS y FROM range(3000) r(i)"
    lab.fit("gam", rows=rare, categorical="branch")
    eventless = lab.value("SELECT count(*) FROM (SELECT 1 FROM t GROUP BY branch HAVING NOT bool_or(y))")
    certain = lab.value("SELECT count(*) FROM indb.gam_curves WHERE feature = 'branch' AND low * high > 0")
    assert eventless >= 5 and certain <= 2


def test_the_catalog_has_the_curves_of_a_recalibrated_model(lab):
    lab.fit("gam", rows=rows("noise < 4 * a - 3"), pairs=0, features="a", holdout=0.3)
    lab.table("recent", rows("noise < a", seed=8).replace("u(i, 1) AS a", "u(i, 7) AS a"))
    lab.db.decide("m", table="recent", recalibrate=True)
    by_hand = """SELECT max(abs(ln(probability_true / probability_false) - (SELECT sum(effect) FROM indb.gam_curves
        WHERE version = 2 AND (feature IS NULL OR bin_number > 0 AND a > ifnull(above, -1) AND a <= ifnull(up_to, 2)))))
        FROM indb.predict_m('recent')"""
    assert lab.value(by_hand) < 1e-9


def test_the_summary_gives_a_narrow_peak_at_its_own_height(lab):
    summary = str(lab.fit("gam", rows=rows("10 * (a > 0.98)::INTEGER + noise / 4"), features="a"))
    [(height, start)] = re.findall(r"\+([\d.]+) +a > ([\d.]+)", summary)
    assert (float(height), float(start)) == (pytest.approx(9.8, abs=1), pytest.approx(0.98, abs=0.01))


def test_a_pairs_table_leaves_each_columns_own_effect_to_its_curve(lab):
    log_odds = "6 * (a - 0.5) - 1 + 16 * (a - 0.5) * (b - 0.5)"
    model = lab.fit("gam", rows=rows(f"u(id, 5) < 1 / (1 + exp(-({log_odds})))", 6000), features="a,b")
    tilts = """SELECT regr_slope(effect, bin_number) * max(bin_number),
        regr_slope(effect, other_bin_number) * max(other_bin_number) FROM indb.gam_pairs, range(row_count)"""
    x, effect, *_ = curve(lab, "a")
    assert model.predictor.pairs and np.abs(lab.rows(tilts)).max() < 0.1
    assert np.polyfit(x, effect, 1)[0] == pytest.approx(6, abs=1)
