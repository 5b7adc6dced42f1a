"""`links` against export and networkx: python -m tests.benchmarks.links [EDGES]

The graph is synthetic. It has a node for every ten edges, and some nodes get far more edges than others. Four edges in
five stay within one of 200 planted communities. networkx finds degrees, PageRank and components, but no communities.
It is stopped once it has taken PATIENCE times as long as indb, which shows that indb needs less than half its time.
"""

import json
import os
import resource
import signal
import sys
import time
from pathlib import Path

import duckdb

from tests.benchmarks.harness import MACROS, report, run_indb, run_peer, scratch_folder

PATIENCE = 2.5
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


def peer(path, limit):
    started = time.perf_counter()

    def finish(is_stopped):
        seconds, peak = (
            time.perf_counter() - started,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        )
        print(json.dumps({"seconds": seconds, "peak_mb": peak, "is_stopped": is_stopped}), flush=True)
        os._exit(0)  # freeing a large graph takes long

    signal.signal(signal.SIGALRM, lambda *_: finish(is_stopped=True))
    signal.setitimer(signal.ITIMER_REAL, limit)
    import networkx as nx

    graph = nx.DiGraph(zip(*(ends.tolist() for ends in read_edges(path)), strict=True))
    nx.pagerank(graph, tol=1e-7 / len(graph), max_iter=200)  # it multiplies tol by the number of nodes
    dict(graph.in_degree), dict(graph.out_degree), nx.number_weakly_connected_components(graph)
    finish(is_stopped=False)


def read_edges(path):
    with duckdb.connect(path, read_only=True) as connection:
        return connection.execute("FROM edges").fetchnumpy().values()


def count_components(path):
    """By scipy, since networkx may not get that far."""
    import numpy as np
    from scipy.sparse import coo_array, csgraph

    nodes, ends = np.unique(np.concatenate(list(read_edges(path))), return_inverse=True)
    matrix = coo_array((np.ones(len(ends) // 2), tuple(ends.reshape(2, -1))), shape=(len(nodes), len(nodes)))
    return csgraph.connected_components(matrix, directed=False)[0]


def main(edges):
    with scratch_folder() as folder:
        path = str(Path(folder) / "links.duckdb")
        with duckdb.connect(path) as connection:
            connection.execute(MACROS).fetchall()
            connection.execute(EDGES, {"edges": edges}).fetchall()
            connection.execute(CHAIN, {"nodes": edges // 10}).fetchall()
        command = ["links", "--source", "source", "--destination", "destination", "--memory-limit", "2GB"]
        ours = run_indb(path, *command, "--table", "edges")
        theirs = run_peer("links", "peer", path, PATIENCE * ours.seconds)
        report(f"export + networkx{', stopped' * theirs.output['is_stopped']}", theirs)
        report("indb links", ours, theirs)
        print(f"At most half of networkx's time: {2 * ours.seconds <= theirs.seconds}")
        report("indb links, on a chain", chain := run_indb(path, *command, "--table", "chain"))
        with duckdb.connect(path, read_only=True) as connection:
            [(purity,)] = connection.execute(PLANTED).fetchall()
        components = count_components(path)
    found = ours.output
    print(
        f"{found['communities']} communities, modularity {found['modularity']:.3f}, {purity:.1%} as planted"
    )
    sys.exit(bool(found["components"] != components) or chain.output["components"] != 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer(sys.argv[2], float(sys.argv[3]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
