"""`links` against export and networkx: python -m tests.benchmarks.links [EDGES]

The graph is synthetic. It has a node for every ten edges, and some nodes get far more edges than others. Four edges in
five stay within one of 200 planted communities. networkx finds degrees, PageRank and components, but no communities.
"""

import json
import resource
import sys
import time
from pathlib import Path

import duckdb

from tests.benchmarks.harness import MACROS, report, run_indb, run_peer, scratch_folder

EDGES = """
CREATE TABLE edges AS
SELECT pick($edges // 10, flat(i, 0)) AS source,
    200 * pick($edges // 2000, flat(i, 1) ** 2) + if(flat(i, 2) < 0.8, source % 200, pick(200, flat(i, 3))) AS destination
FROM range($edges) r(i)
"""
CHAIN = (
    "CREATE TABLE chain AS SELECT hash(i) AS source, hash(i + 1) AS destination FROM range($nodes - 1) r(i)"
)
PLANTED = """
SELECT sum(most) / sum(nodes) FROM (
    SELECT max(nodes) AS most, sum(nodes) AS nodes
    FROM (SELECT community, count(*) AS nodes FROM edges_nodes GROUP BY community, node % 200) GROUP BY community
)
"""


def peer(path):
    started = time.perf_counter()
    import networkx as nx

    with duckdb.connect(path, read_only=True) as connection:
        edges = connection.execute("FROM edges").fetchnumpy()
    graph = nx.DiGraph(zip(edges["source"].tolist(), edges["destination"].tolist(), strict=True))
    nx.pagerank(
        graph, tol=1e-7 / len(graph), max_iter=200
    )  # it multiplies the tolerance by the number of nodes
    dict(graph.in_degree), dict(graph.out_degree)
    components = nx.number_weakly_connected_components(graph)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"seconds": seconds, "peak_mb": peak, "components": components}))


def main(edges):
    with scratch_folder() as folder:
        path = str(Path(folder) / "links.duckdb")
        with duckdb.connect(path) as connection:
            connection.execute(MACROS).fetchall()
            connection.execute(EDGES, {"edges": edges}).fetchall()
            connection.execute(CHAIN, {"nodes": edges // 10}).fetchall()
        theirs = run_peer("links", "peer", path)
        report("export + networkx", theirs)
        command = ["links", "--source", "source", "--destination", "destination", "--memory-limit", "2GB"]
        ours = run_indb(path, *command, "--table", "edges")
        report("indb links", ours, theirs)
        report("indb links, on a chain", chain := run_indb(path, *command, "--table", "chain"))
        with duckdb.connect(path, read_only=True) as connection:
            [(purity,)] = connection.execute(PLANTED).fetchall()
    found = ours.output
    print(
        f"{found['communities']} communities, modularity {found['modularity']:.3f}, {purity:.1%} as planted"
    )
    sys.exit(found["components"] != theirs.output["components"] or chain.output["components"] != 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer(sys.argv[2])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
