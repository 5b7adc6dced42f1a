"""Sequential patterns and rules, against trying every way to match a pattern. The tables are synthetic."""

import re
from collections import defaultdict
from itertools import combinations, pairwise, product
from statistics import median

import pytest

from indb import DataError, UsageError
from indb.learners.sequences import frequent, mining
from indb.learners.sequences.counting import PatternCounter
from tests.lab import ROOT, shared

COLUMNS = {"entity": "who", "order_by": "day", "item": "what", "name": "m"}
RANDOM = """SELECT i // 9 AS who, floor(12 * u(i, 1))::INTEGER AS day, chr(97 + floor(4 * u(i, 2) ** 2)::INTEGER) AS what
    FROM range(270) r(i)"""
# Most who buy a phone buy a case 2 to 4 days later.
NOISE = """SELECT i // 8 AS who, DATE '2025-01-01' + floor(90 * u(i, 1))::INTEGER AS day,
    'item ' || floor(12 * u(i, 2))::INTEGER AS what FROM range(4000) r(i)"""
PLANTED = f"""{NOISE} UNION ALL
    SELECT i, DATE '2025-01-01' + (floor(80 * u(i, 3)) + k * (2 + i % 3))::INTEGER, ['phone', 'case'][k + 1]
    FROM range(200) r(i), range(2) s(k) WHERE k = 0 OR i % 5 > 0"""


def mined(lab, query=None, **options):
    if query:
        lab.table("t", query)
    return lab.db.sequences("t", **COLUMNS | options)


def stored(lab, model):
    return dict(lab.rows("SELECT pattern, row_count FROM indb.sequences WHERE version = ?", model.version))


def matches(rows, max_size, max_gap=99, max_span=99):
    """For each pattern and entity, the times of the steps of every match."""
    events, found = defaultdict(lambda: defaultdict(set)), defaultdict(lambda: defaultdict(list))
    for who, day, what in rows:
        events[who][day].add(what)
    for who, steps in events.items():
        for days in (each for length in range(max_size) for each in combinations(sorted(steps), length + 1)):
            gaps = [later - earlier for earlier, later in pairwise(days)]
            if max(gaps, default=0) <= max_gap and sum(gaps) <= max_span:
                choices = (
                    [c for n in range(max_size) for c in combinations(sorted(steps[day]), n + 1)]
                    for day in days
                )
                for pattern in product(*choices):
                    if sum(map(len, pattern)) <= max_size:
                        found[" > ".join(map(" + ".join, pattern))][who].append(days)
    return found


def assert_as_by_brute_force(lab, limits, max_size=5):
    model = mined(lab, RANDOM, support=0.1, max_size=max_size, significance=1, confidence=0, **limits)
    found = matches(lab.rows("FROM t"), max_size, **limits)
    assert stored(lab, model) == {pattern: len(each) for pattern, each in found.items() if len(each) >= 3}
    rules = lab.db.sql(
        f"SELECT antecedent, consequent, confidence, typical_wait FROM {getattr(lab, 'schema', 'indb')}.sequence_rules"
        " WHERE counted_by = 'entities'"
    ).rows
    assert any(len(antecedent) > 1 for antecedent, *_ in rules)
    for antecedent, consequent, *figures in rules:
        whole = found[" > ".join([*antecedent, consequent])]
        confidence = len(whole) / len(found[" > ".join(antecedent)])
        firsts = (min((days[-1], days[-2]) for days in each) for each in whole.values())
        wait = median(last - before for last, before in firsts)
        assert figures == pytest.approx([confidence, wait])


@pytest.mark.parametrize(
    "limits", [{"max_gap": 3, "max_span": 5}, {}, {"max_gap": 2}, {"max_span": 4}], ids=str
)
def test_patterns_and_rules_are_those_of_brute_force(lab, limits):
    assert_as_by_brute_force(lab, limits)


@pytest.mark.parametrize(
    ("server", "limits"), [("postgres", {"max_gap": 3, "max_span": 5}), ("postgres", {}), ("spark", {})]
)
def test_a_server_counts_the_same(request, server, limits):
    assert_as_by_brute_force(request.getfixturevalue(server), limits, max_size=3)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("table", "order", "support", "patterns"),
    [("sepsis", "event_no", 0.2, 8010), ("groceries", "time", 0.25, 8717)],
)
def test_it_finds_as_many_patterns_as_spmf(lab, table, order, support, patterns):
    path = shared(f"data/sequences/{table}.parquet")
    lab.db.sequences(path, entity="customer", order_by=order, item="item", support=support)
    assert lab.value("SELECT count(DISTINCT steps) FROM indb.sequences") == patterns


def test_a_planted_rule_is_the_only_one_and_is_a_model_like_others(lab, tmp_path):
    lab.table("t", PLANTED)
    before = lab.state()
    model = mined(lab, max_gap="1w")
    [rule] = model.predictor.measured()
    assert (rule.rule, rule.confidence, rule.typical_wait) == ("after phone comes case", 0.8, 3 * 86_400)
    assert "3 days" in str(model) and "within 7 days" in str(model) and lab.state() == before
    assert model.to_dict()["consequent"] == ["case"] and "phone" in str(lab.db.show("m", rules=True))
    (tmp_path / "m.json").write_text(lab.db.export("m", format="json"))
    lab.db.import_model(tmp_path / "m.json", name="copy")
    assert lab.db.model("copy").predictor == model.predictor
    with pytest.raises(UsageError, match="score no rows"):
        lab.db.predict("m", "t")
    lab.db.drop("m")
    assert lab.column("SELECT DISTINCT model FROM indb.sequences") == ["copy"]


def test_a_rule_needs_both_its_conditions_in_order(lab):
    rows = """SELECT i AS who, k AS day, if(i % 2 = 0, ['a', 'b', 'c'], ['b', 'a', 'd'])[k + 1] AS what
        FROM range(400) r(i), range(3) s(k)"""
    assert "after a and then b comes c" in mined(lab, rows).to_dict()["rule"]


@pytest.mark.sweep
def test_the_report_shows_items_as_text(lab, tmp_path):
    mined(lab, f"SELECT * REPLACE (replace(what, 'phone', '<b>phone') AS what) FROM ({PLANTED})")
    lab.db.report("m", out=tmp_path / "m.html")
    assert "&lt;b&gt;phone" in (tmp_path / "m.html").read_text()


def test_too_many_patterns_are_refused_with_a_support_that_works(lab):
    with pytest.raises(UsageError, match="gives over 60 patterns") as refusal:
        mined(lab, RANDOM, support=0.05, max_patterns=60)
    support = re.search(r"--support ([\d.]+) would work", refusal.value.remedy)[1]
    assert 40 < len(mined(lab, support=support, max_patterns=60).predictor.patterns) <= 60


@pytest.mark.parametrize(("limit", "value"), [("MAX_WORK", 3_000), ("MIN_CANDIDATES", 200)])
@pytest.mark.sweep
def test_too_much_work_is_refused_before_it_is_done(lab, monkeypatch, limit, value):
    for name, setting in {"MAX_WORK_FOR_AN_ENTITY": 0, "CANDIDATES_FOR_A_PATTERN": 0, limit: value}.items():
        monkeypatch.setattr(frequent, name, setting)
    with pytest.raises(UsageError, match="too long to count") as refusal:
        mined(lab, RANDOM, support=0.05)
    assert mined(lab, support=re.search(r"[\d.]+", refusal.value.remedy)[0]).predictor.patterns


def candidates_counted(monkeypatch):
    sizes, count = [], PatternCounter.count
    monkeypatch.setattr(PatternCounter, "count", lambda *each: sizes.append(len(each[1])) or count(*each))
    return sizes


@pytest.mark.sweep
@pytest.mark.parametrize("limits", [{}, {"max_gap": "30d"}], ids=str)
def test_a_support_just_too_low_is_refused_early_and_one_just_high_enough_is_not(lab, monkeypatch, limits):
    options, sizes = {"support": 0.004, "confidence": 1, **limits}, candidates_counted(monkeypatch)
    patterns = mined(lab, NOISE, **options).predictor.patterns
    whole = sum(sizes)
    monkeypatch.setattr(frequent, "QUICK_CANDIDATES", 0)
    monkeypatch.setattr(frequent, "ADVISING_SEARCH", 100)
    assert mined(lab, max_patterns=int(1.15 * len(patterns)), **options).predictor.patterns == patterns
    sizes.clear()
    with pytest.raises(UsageError, match="would work"):
        mined(lab, max_patterns=int(0.85 * len(patterns)), **options)
    assert sum(sizes) < whole / 4


@pytest.mark.parametrize("engine", ["lab", "postgres"])
@pytest.mark.sweep
def test_a_large_table_is_refused_from_a_sample_with_a_support_that_works(request, monkeypatch, engine):
    lab, counted, singles = request.getfixturevalue(engine), [], PatternCounter.singles
    monkeypatch.setattr(PatternCounter, "singles", lambda *each: counted.append(each[1]) or singles(*each))
    with pytest.raises(UsageError, match="gives over 50 patterns") as refusal:
        mined(lab, NOISE.replace("4000", "160000").replace("12 *", "8 *"), support=0.1, max_patterns=50)
    assert counted == [mining.TRIAL_COUNT]  # the whole table would have been asked for 2,000
    support = re.search(r"[\d.]+", refusal.value.remedy)[0]
    assert 8 <= len(mined(lab, support=support, max_patterns=50).predictor.patterns) <= 50


@pytest.mark.sweep
def test_an_item_that_repeats_without_end_is_refused(lab):
    with pytest.raises(UsageError, match="--max-size"):
        mined(lab, "SELECT i % 2 AS who, i AS day, 'ping' AS what FROM range(400) r(i)", support=1)


def test_large_numbers_keep_their_order_and_awkward_items_stay_apart(lab):
    rows = """SELECT i AS who, (1::BIGINT << 60) + k AS day, ['O''Brien', 'a + b', 'Yes', 'yes'][k + 1] AS what
        FROM range(3) r(i), range(4) s(k)"""
    assert stored(lab, mined(lab, rows, support=1))['O\'Brien > "a + b" > Yes > yes'] == 3


@pytest.mark.sweep
def test_a_wait_that_is_exactly_on_the_limit_is_within_it(lab):
    rows = "SELECT i AS who, [0.7e0, 0.8e0][k + 1] + i AS day, k AS what FROM range(9) r(i), range(2) s(k)"
    assert stored(lab, mined(lab, rows, support=1, max_gap=0.1))["0 > 1"] == 9


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"entity": None}, "needs --entity"),
        ({"order_by": "what", "item": "day"}, "needs dates, times or numbers"),
        ({"item": "who"}, "same column twice"),
        ({"max_gap": 7}, "and a unit"),
        ({"max_span": "3m"}, "5min"),
        ({"where": "who = 1"}, "only one value"),
        ({"support": 1}, "at most 0.5"),
    ],
)
def test_a_wrong_request_is_explained(lab, options, words):
    with pytest.raises((UsageError, DataError), match=words):
        mined(lab, NOISE, **options)


@pytest.mark.sweep
def test_the_manuals_query_guesses_the_next_event(lab):
    page = (ROOT / "docs/algorithms/sequences.md").read_text(encoding="utf-8")
    [query] = (each for each in re.findall(r"```sql\n(.*?);\n```", page, re.DOTALL) if "likely_next" in each)
    lab.public_table("whole", "sequences/sepsis")
    options = {"entity": "customer", "order_by": "event_no", "item": "item", "max_gap": 1, "max_size": 5}
    lab.db.sequences("whole", name="next", where="hash(customer) % 2 = 0", **options)
    # Each event of the other patients is guessed from those before it.
    lab.table("asked", "SELECT *, customer || '/' || event_no AS cut FROM whole WHERE hash(customer) % 2 = 1")
    earlier = "FROM asked a JOIN whole w ON a.customer = w.customer AND w.event_no < a.event_no"
    lab.table("events", f"SELECT cut AS customer, w.event_no, w.item {earlier}")
    right = f"SELECT count(*) FROM ({query}) g JOIN asked ON cut = g.customer WHERE likely_next = item"
    assert lab.value(right) / lab.value("SELECT count(DISTINCT customer) FROM events") > 0.6


CYCLE = (
    "SELECT i AS who, k AS day, ['in', 'view', 'out'][1 + k % 3] AS what FROM range(40) r(i), range(30) s(k)"
)


@pytest.mark.parametrize(("engine", "gap"), [("lab", None), ("lab", 1), ("postgres", 1), ("spark", 1)])
def test_long_histories_give_the_rules_of_the_next_step(request, engine, gap):
    model = mined(request.getfixturevalue(engine), CYCLE, max_gap=gap, max_size=2)
    rules = model.predictor.measured()
    assert {(each.rule, each.row_count, each.confidence) for each in rules} == {
        ("right after in comes view", 400, 1),
        ("right after view comes out", 400, 1),
        ("right after out comes in", 360, 0.9),  # a tenth of the logouts are the last step
    }
    assert [each.lift for each in rules] == [pytest.approx(3 * each.confidence, rel=0.2) for each in rules]
    assert "3 next-step rules" in str(model) and "No rule" not in str(model)


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_a_rare_item_gives_its_next_step_rule_unless_one_entity_alone_has_it(request, monkeypatch, engine):
    monkeypatch.setattr(frequent, "SHORT_SEARCH", 20)
    rows = """SELECT i // 20 AS who, i AS day, CASE
        WHEN i % 200 = 5 THEN 'error' WHEN i % 200 = 6 THEN 'page 0' ELSE 'page ' || floor(8 * u(i, 1))::INTEGER END AS what
        FROM range(6000) r(i) UNION ALL SELECT -1, i, ['ping', 'pong'][1 + i % 2] FROM range(200) r(i)"""
    model = mined(request.getfixturevalue(engine), rows)
    [rule] = model.predictor.measured()
    assert (rule.rule, rule.row_count, rule.confidence) == ("right after error comes page 0", 30, 1)
    assert model.predictor.support > 30 / 301 and "needs only 2 entities" in str(model)


def test_lift_allows_for_long_histories(lab):
    """Only the busy have a and b, in a random order. Those with c and d always have c first."""
    rows = """SELECT i AS who, u(2 * i + k, 1) AS day, ['a', 'b'][k + 1] AS what FROM range(500) r(i), range(2) s(k)
        UNION ALL SELECT i, k + 2, ['c', 'd'][k + 1] FROM range(500) r(i), range(2) s(k)
        UNION ALL SELECT i, 0, 'e' FROM range(500, 5000) r(i)"""
    lifts = {
        each.rule: each.lift for each in mined(lab, rows, significance=1, max_size=2).predictor.measured()
    }
    assert [lifts["after a comes b"], lifts["after c comes d"]] == pytest.approx([1, 2], rel=0.15)


@pytest.mark.all_cases
@pytest.mark.parametrize(
    ("written", "type_name", "gap", "wait"),
    [
        ("%Y%m%d%H%M%S", "BIGINT", "90s", 75),
        ("%Y%m%d%H%M", "DECIMAL(12, 0)", "1min", 60),
        ("%Y%m%d", "DOUBLE", "1d", 86_400),
    ],
)
def test_times_written_as_numbers_give_the_true_wait(lab, written, type_name, gap, wait):
    moment = "TIMESTAMP '2023-12-31 23:59:30' + to_days(60 * i::INTEGER) + to_seconds(75 * k)"
    rows = f"SELECT i AS who, strftime({moment}, '{written}')::{type_name} AS day, k AS what FROM range(3) r(i), range(2) s(k)"
    [rule] = mined(lab, rows, max_gap=gap, significance=1).predictor.measured()
    assert (rule.row_count, rule.typical_wait) == (3, wait)


def test_long_histories_of_noise_give_no_rule_and_no_claim_that_they_have_no_order(lab):
    rows = "SELECT i // 60 AS who, i AS day, floor(3 * u(i, 1) ** 2) + who % 2 AS what FROM range(6000) r(i)"
    model = mined(lab, rows)
    assert not model.predictor.sequence_rules and "The histories are long" in str(model)


def test_whole_numbers_are_read_as_dates_and_entities_lose_their_spaces(lab):
    rows = """SELECT ['a', 'A', 'b', ' '][i + 1] || repeat(' ', k) AS who, [20240131, 20240201][k + 1] AS day, k AS what
        FROM range(4) r(i), range(2) s(k)"""
    model = mined(lab, rows, max_gap="1d", significance=1)
    assert [(each.row_count, each.typical_wait) for each in model.predictor.measured()] == [(3, 86_400)]
    assert model.skipped_rows == {"no value in who": 2} and "1 entity id differs" in str(model)


def histories(entities, items):
    return f"""SELECT i AS who, k AS day, {list(items)}[k + 1] AS what
        FROM range({entities}) r(i), range({len(items)}) s(k)"""


def test_a_few_entities_can_show_a_rule(lab):
    assert mined(lab, histories(12, "ab")).to_dict()["rule"] == ["after a comes b"]  # by chance, 1 in 4,096


@pytest.mark.sweep
def test_a_small_table_gets_nearly_the_exact_confidence_in_shuffled_order(lab):
    model = mined(lab, histories(60, "aab"))
    shuffled = {each.rule: each.shuffled_confidence for each in model.predictor.measured()}
    assert shuffled == pytest.approx({"after a comes b": 2 / 3, "right after a comes a": 1 / 3}, abs=0.02)
    assert "histories are long" not in str(model)


@pytest.mark.sweep
def test_a_rare_outcome_makes_a_rule_unless_a_confidence_is_asked_for(lab):
    crashes = "SELECT who, day + 1e-6, 'crash' FROM e WHERE what = '0' AND u(i, 3) < 0.06"
    rows = f"""WITH e AS (SELECT i, i // 4 AS who, u(i, 1) AS day, floor(6 * u(i, 2))::INTEGER::TEXT AS what
        FROM range(12000) r(i)) SELECT who, day, what FROM e UNION ALL {crashes}"""
    [rule] = mined(lab, rows, max_size=2).predictor.measured()
    assert rule.rule.endswith("after 0 comes crash") and rule.confidence < 0.1
    assert "--confidence below 0.1 were not tested" in str(mined(lab, max_size=2, confidence=0.1))


@pytest.mark.parametrize(("engine", "gap"), [("lab", None), ("lab", 2), ("postgres", None), ("spark", None)])
@pytest.mark.sweep
def test_an_item_that_comes_last_follows_only_what_makes_it_likelier(request, engine, gap):
    rows = """WITH e AS (SELECT i // 3 AS who, i % 3 AS day,
            ['a', 'b', 'c', 'd', 'discount', 'complaint'][1 + floor(6 * u(i, 1))::INTEGER] AS what FROM range(6000) r(i))
        FROM e UNION ALL SELECT who, 3, 'churn' FROM e GROUP BY who
        HAVING u(who, 2) < 0.35 + 0.3 * max((what = 'complaint')::INTEGER) - 0.15 * max((what = 'discount')::INTEGER)"""
    model = mined(request.getfixturevalue(engine), rows, max_gap=gap, max_size=2)
    assert [each.rule for each in model.predictor.measured()] == ["after complaint comes churn"]
    assert "tends to come last: churn" in str(model)


@pytest.mark.parametrize("engine", ["lab", "postgres"])
@pytest.mark.sweep
def test_dates_held_as_text_are_put_in_order_of_time(request, engine):
    # As text, the space would sort before the T.
    rows = """SELECT i AS who, ['2024-01-31T09:00:00', '2024-01-31 11:00:00'][k + 1] AS day, k AS what
        FROM range(3) r(i), range(2) s(k)"""
    [rule] = mined(request.getfixturevalue(engine), rows, max_gap="2h", significance=1).predictor.measured()
    assert (rule.rule, rule.typical_wait) == ("after 0 comes 1", 7_200)


def test_a_gap_without_a_unit_says_that_the_numbers_were_read_as_dates(lab):
    with pytest.raises(UsageError, match="were read as dates"):
        mined(lab, f"SELECT * REPLACE (202401 + day AS day) FROM ({histories(3, 'ab')})", max_gap=1)
