"""Link analysis, against networkx and igraph's stored answers. The graphs are synthetic, except two public ones."""

import json
from itertools import combinations

import networkx as nx
import pytest

import indb
from indb import DataError, UsageError
from indb.methods.links import communities, similar
from tests.lab import run_cli

# It has repeated edges, self-loops, nodes that link to nothing, and several components.
TANGLE = """SELECT floor(60 * u(i, 1))::INTEGER AS a, floor(90 * u(i, 2) ** 2)::INTEGER AS b, 1 + 9 * u(i, 3) AS w
    FROM range(300) r(i) UNION ALL VALUES (100, 101, 2), (102, 101, 1), (103, 103, 1), (5, 5, 3), (100, 101, 4)"""
# Nine edges in ten stay within one of four groups, which are the nodes' remainders by 4.
GROUPS = """SELECT i % 200 AS a, (4 * floor(50 * u(i, 1)) + if(u(i, 2) < 0.9, i % 4, floor(4 * u(i, 3))))::BIGINT AS b,
    1 + u(i, 4) AS w FROM range(2400) r(i)"""


def linked(lab, query=None, **options):
    if query:
        lab.table("t", query)
    return lab.db.links("t", **{"source": "a", "destination": "b", "replace": True} | options)


def by_node(lab, column):
    return dict(lab.rows(f"SELECT node, {column} FROM t_nodes"))


def groups(lab, column):
    return set(map(frozenset, lab.column(f"SELECT list(node) FROM t_nodes GROUP BY {column}")))


def simple_graph(lab):
    graph = nx.Graph(lab.rows("SELECT a, b FROM t"))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def assert_as_networkx(lab, **options):
    result = linked(lab, TANGLE, similar=3, **options)
    edges = lab.rows(f"SELECT a, b, {options.get('weight', 1)} FROM t")
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from(edges)
    assert by_node(lab, "in_degree") == dict(graph.in_degree) and by_node(lab, "degree") == dict(graph.degree)
    if "weight" in options:
        assert by_node(lab, "out_weight") == pytest.approx(dict(graph.out_degree(weight="weight")))
    assert groups(lab, "component") == set(map(frozenset, nx.weakly_connected_components(graph)))
    assert result.self_loops == nx.number_of_selfloops(graph) and result.repeated_edges > 0

    heavier = simple_graph(lab)
    for one, other, figures in heavier.edges(data=True):
        figures["weight"] = max(
            sum(w for a, b, w in edges if (a, b) == way) for way in ((one, other), (other, one))
        )
    assert result.modularity == pytest.approx(nx.community.modularity(heavier, groups(lab, "community")))
    assert by_node(lab, "neighbors") == dict(heavier.degree)
    for node, found in lab.rows("SELECT node, list(jaccard ORDER BY place) FROM t_nodes_similar GROUP BY 1"):
        scores = [
            each for *_, each in nx.jaccard_coefficient(heavier, [(node, n) for n in heavier if n != node])
        ]
        assert found == pytest.approx(sorted(filter(None, scores), reverse=True)[:3])

    graph.add_weighted_edges_from((b, a, w) for a, b, w in edges if options.get("undirected"))
    expected = nx.pagerank(graph, options.get("damping", 0.85), tol=1e-13, max_iter=5_000)
    assert by_node(lab, "pagerank") == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("options", [{"weight": "w"}, {}, {"undirected": True}, {"damping": 0.99}], ids=str)
def test_every_figure_is_as_in_networkx(lab, monkeypatch, options):
    monkeypatch.setattr(similar, "ROWS_IN_A_PART", 3_000)
    assert_as_networkx(lab, **options)


@pytest.mark.parametrize("server", ["postgres", "spark"])
def test_a_server_gives_the_same(request, server):
    lab = request.getfixturevalue(server)
    assert_as_networkx(lab, weight="w")
    before = by_node(lab, "community")
    assert "Dropped" in str(linked(lab, weight="w")) and by_node(lab, "community") == before


@pytest.mark.sweep
def test_the_public_graph_has_igraphs_ranks_and_components(lab):
    lab.public_table("t", "links/email_eu_core")
    lab.public_table("igraph", "links/email_eu_core_igraph")
    result = lab.db.links("t", source="source", destination="target")
    assert by_node(lab, "pagerank") == pytest.approx(
        dict(lab.rows("SELECT node, pagerank FROM igraph")), abs=1e-7
    )
    assert groups(lab, "component") == set(
        map(frozenset, lab.column("SELECT list(node) FROM igraph GROUP BY component"))
    )
    assert result.modularity > 0.41 and not result.warnings and result.central_nodes[0].node == "1"


def test_the_communities_of_zacharys_karate_club_are_beyond_chance(lab):
    result = linked(lab, f"FROM (VALUES {str(list(nx.karate_club_graph().edges))[1:-1]}) v(a, b)")
    assert result.modularity == pytest.approx(0.4198, abs=1e-4) and not result.warnings  # the proven best


@pytest.mark.parametrize("name", ["hash({})", "{}"])
@pytest.mark.sweep
def test_a_long_chain_takes_few_passes(lab, name):
    lab.table("t", f"SELECT {name.format('i')} AS a, {name.format('i + 1')} AS b FROM range(5000) r(i)")
    statements = []
    result = indb.connect(lab.connection, show_sql=statements.append).links("t", source="a", destination="b")
    assert result.components == 1 and sum(each.startswith("CREATE") for each in statements) < 200


@pytest.mark.parametrize("engine", ["lab", "postgres"])
def test_communities_spread_from_a_batch_to_the_whole_graph(request, monkeypatch, engine):
    lab = request.getfixturevalue(engine)
    monkeypatch.setattr(communities, "BATCH_PAIRS", 800)
    far = "SELECT 1000 + i, 1001 + i, 1 FROM range(40) r(i)"
    rows = f"SELECT 'n' || a AS a, 'n' || b AS b FROM ({GROUPS} UNION ALL {far})"
    result = linked(lab, rows, damping=0.1)
    planted = [*(range(first, 200, 4) for first in range(4)), range(1000, 1041)]
    assert groups(lab, "community") == {frozenset(f"n{node}" for node in each) for each in planted}
    assert "best linked nodes" in str(result)


@pytest.mark.sweep
def test_hubs_are_left_out_of_similarity_when_they_would_take_too_long(lab, monkeypatch):
    monkeypatch.setattr(similar, "MAX_WORK", 1_000)
    result = linked(
        lab, "SELECT 0 AS a, i + 1 AS b FROM range(500) r(i) UNION ALL VALUES (1, 900), (2, 900)", similar=5
    )
    assert "500 neighbours or more" in str(result)
    assert lab.rows("SELECT node, similar_node FROM t_nodes_similar WHERE node = 1") == [(1, 2)]


def test_weights_far_apart_give_finite_ranks(lab):
    linked(lab, "FROM (VALUES (1, 2, 1e-320), (2, 3, 1e50), (3, 1, 1e0)) v(a, b, w)", weight="w")
    assert lab.column("SELECT pagerank FROM t_nodes") == pytest.approx([1 / 3] * 3)


@pytest.mark.sweep
def test_a_fit_can_join_the_nodes(lab):
    linked(lab, "SELECT i % 300 AS a, floor(300 * u(i, 1) ** 3)::BIGINT AS b FROM range(3000) r(i)")
    lab.table("people", "SELECT node AS id, u(node, 2) AS x, in_degree > 6 AS y FROM t_nodes")
    assert lab.fit("cart", "people", join="t_nodes.node=people.id", holdout=0.3).metrics["auc"] > 0.9


def test_only_its_own_output_is_replaced_and_only_when_asked(lab):
    lab.table("t", "SELECT 1 AS a, 2 AS b")
    lab.table("mine_similar", "SELECT 1 AS x")
    assert linked(lab).to_dict()["component_size"] == [2, 2]
    before = lab.state()
    for options, words in [
        ({"replace": False}, "Add --replace"),
        ({"into": "mine", "similar": 1}, "did not make it"),
        ({"into": "t"}, "table of edges"),
        ({"picture": "/no/such/folder/a.svg", "into": "other"}, "cannot be written"),
        ({"picture": "a.gif"}, ".svg or .png"),
        ({"destination": None}, "needs --source and --destination"),
        ({"destination": "a"}, "same column"),
    ]:
        with pytest.raises((DataError, UsageError), match=words):
            linked(lab, **options)
    assert lab.state() == before and lab.column("SELECT command FROM indb.runs") == ["links"]


@pytest.mark.parametrize(
    ("rows", "nodes"),
    [
        ("(1, 2.0e0), (2, 'nan'::DOUBLE)", [1, 2]),
        ("(1.0e0, '2'), (2, 'x')", ["1", "2", "x"]),
        ("('a' COLLATE nocase, 'A'), ('O''B', ' a ')", ["A", "O'B", "a"]),
        ("(9007199254740993, 9007199254740992)", [2**53, 2**53 + 1]),
        ("(7, 7)", [7]),
    ],
)
def test_nodes_match_across_types_and_stay_apart_within_one(lab, rows, nodes):
    lab.table("t", f'FROM (VALUES {rows}) v("from", node)')
    assert sorted(lab.db.links("t", source="from", destination="node").to_dict()["node"]) == nodes


@pytest.mark.parametrize("engine", ["lab", "postgres", "spark"])
def test_text_beside_numbers_is_matched_by_its_value(request, engine):
    lab = request.getfixturevalue(engine)
    rows = (
        "(1, '002'), (2, ' 001'), (-3, '1.0'), (9007199254740993, '09007199254740993'), (0, '0x'), (0, '-3')"
    )
    result = linked(lab, f"FROM (VALUES {rows}) v(a, b)", damping=0.1)
    assert by_node(lab, "degree") == {"1": 3, "2": 2, "-3": 2, "9007199254740993": 2, "0": 2, "0x": 1}
    assert "4 ids in b were read as numbers to match a" in str(result)


def test_two_columns_of_text_keep_their_zeros(lab):
    linked(lab, "SELECT '1' AS a, '001' AS b", damping=0.1)
    assert by_node(lab, "degree") == {"1": 1, "001": 1}


@pytest.mark.parametrize(
    ("options", "ranks"),
    [
        ({"undirected": True}, [0.31252024, 0.19948100, 0.19667337, 0.29132538]),
        ({"undirected": True, "weight": "w"}, [0.25363137, 0.21077039, 0.18131164, 0.35428660]),
        ({}, [0.23975501, 0.13939588, 0.09674325, 0.52410587]),
    ],
    ids=["undirected", "weighted", "directed"],
)
def test_self_loops_count_as_in_igraph(lab, options, ranks):
    """The figures are those of igraph 1.0."""
    edges = "(0, 0, 1), (0, 1, 2), (1, 2, 3), (2, 0, 4), (2, 3, 5), (3, 3, 6), (3, 3, 7), (1, 0, 8)"
    linked(lab, f"FROM (VALUES {edges}) v(a, b, w)", **options)
    assert by_node(lab, "degree") == dict(enumerate([5, 3, 3, 5]))
    assert by_node(lab, "pagerank") == pytest.approx(dict(enumerate(ranks)), abs=1e-7)


@pytest.mark.sweep
def test_the_command_line_reads_a_file_and_draws_names_as_text(lab, tmp_path):
    lab.rows(
        f"COPY (SELECT '<b>$' || a AS a, '<b>$' || b AS b FROM ({GROUPS})) TO ?", str(tmp_path / "mail.csv")
    )
    options = ["--source", "a", "--destination", "b", "--picture", "mail.svg", "--json"]
    done = run_cli("links", "--table", "mail.csv", *options, cwd=tmp_path)
    assert [json.loads(done.stdout)[key] for key in ("into", "communities")] == ["mail_nodes", 4], done.stderr
    assert (tmp_path / "mail.svg").read_text().count("around &lt;b&gt;$") == 4
    assert "<svg" in linked(lab, GROUPS)._repr_html_()


def cliques(*groups):
    pairs = [pair for each in groups for pair in combinations(each, 2)]
    return f"FROM (VALUES {str(pairs)[1:-1]}) v(a, b)"


def test_a_rerun_keeps_the_numbers_one_to_one_and_drops_stale_similar_nodes(lab):
    linked(lab, cliques(range(7), range(10, 14), range(20, 23)), similar=1)
    # The first splits, the second grows, the third goes, and one is new.
    result = linked(lab, cliques(range(3), range(3, 7), range(10, 18), range(30, 35)))
    for column in ("component", "community"):
        assert [by_node(lab, column)[node] for node in (3, 10, 30, 0)] == [1, 2, 4, 5]
    assert [(each.community, each.nodes) for each in result.largest_communities] == [
        (2, 8),
        (4, 5),
        (1, 4),
        (5, 3),
    ]
    assert (result.components, result.communities) == (4, 4)
    assert "Dropped t_nodes_similar" in str(result) and "t_nodes_similar" not in lab.column("SHOW TABLES")


def test_a_fit_knows_a_community_as_a_category_and_not_by_its_size(lab):
    linked(lab, cliques(range(32), range(40, 71), range(80, 110)))
    lab.table("people", "SELECT node AS id, u(node, 2) AS x, node < 32 AS y FROM t_nodes")
    features = lab.fit("cart", "people", join="t_nodes.node=people.id").predictor.features
    assert {each.is_category for each in features if each.name.startswith("t_nodes.com")} == {True}


def test_blank_ids_are_skipped_and_twins_in_letter_case_are_noted(lab):
    lab.table("t_nodes_similar", "SELECT 1 AS similar_node")
    result = linked(lab, "FROM (VALUES ('x', ' y'), ('y ', 'X'), ('x', ''), ('y', ' ')) v(a, b)")
    assert by_node(lab, "degree") == {"x": 1, "y": 2, "X": 1} and result.skipped_rows == {"no value in b": 2}
    assert "1 id differs from another only in letter case" in str(result)
    assert lab.rows("FROM t_nodes_similar") == [(1,)]  # the user's own table stays


def test_large_ids_in_floating_point_are_refused(lab):
    with pytest.raises(DataError, match='"b" is DOUBLE, and ids of'):
        linked(lab, "SELECT (1::BIGINT << 60) + i AS a, i::DOUBLE AS b FROM range(3) r(i)")


@pytest.mark.sweep
def test_small_groups_of_a_large_graph_stay_apart_unless_the_resolution_is_low(lab):
    rows = """SELECT 6 * g + i AS a, 6 * g + j AS b FROM range(300) r(g), range(6) s(i), range(6) t(j) WHERE i < j
        UNION ALL SELECT floor(1800 * u(i, 1))::BIGINT, floor(1800 * u(i, 2))::BIGINT FROM range(600) r(i)"""
    planted = {frozenset(range(first, first + 6)) for first in range(0, 1800, 6)}
    for resolution in (None, 30):
        linked(lab, rows, damping=0.1, resolution=resolution)
        assert groups(lab, "community") == planted
    assert linked(lab, damping=0.1, resolution=1).communities < 100


@pytest.mark.sweep
def test_skewed_weights_hide_no_groups_and_telling_weights_still_show_them(lab):
    skewed = f"SELECT a, b, (w - 1) ** -1.5 AS w FROM ({GROUPS})"
    all_linked = """SELECT i AS a, j AS b, if(i % 4 = j % 4, 100, 1) AS w
        FROM range(200) r(i), range(200) s(j) WHERE i < j"""
    for rows in (skewed, all_linked):
        assert linked(lab, rows, weight="w", damping=0.1).communities == 4
        in_place = lab.column(
            "SELECT count(*) FROM t_nodes GROUP BY community, node % 4 ORDER BY 1 DESC LIMIT 4"
        )
        assert sum(in_place) >= 196  # of 200; a node's few heaviest links may all lead elsewhere
