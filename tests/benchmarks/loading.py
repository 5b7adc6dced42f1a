"""`indb load` on a CSV file of about 1 GB, against DuckDB's plain read_csv into a table.

python -m tests.benchmarks.loading [ROWS]
"""

import sys
from pathlib import Path

import duckdb

from tests.benchmarks.harness import FOLDER, ROWS, report, run_indb, run_python, scratch_folder, table_file

PEER = """
import duckdb, sys
with duckdb.connect(sys.argv[1], config=dict(zip(sys.argv[3::2], sys.argv[4::2]))) as connection:
    connection.execute("SET enable_progress_bar = false").fetchall()
    [(rows,)] = connection.execute("CREATE TABLE t AS FROM read_csv(?)", [sys.argv[2]]).fetchall()
print('{"rows": %d}' % rows)
"""
AS_PEOPLE_SAVE = """
SELECT * REPLACE (
    '$' || format('{:,.2f}', x0) AS x0, round(100 * x14, 1) || '%' AS x14, c2 || ' ' AS c2,
    strftime(DATE '2024-01-01' + x12, '%d/%m/%Y') AS x12
) FROM t
"""


def csv_file(name, rows, query, null=""):
    path = FOLDER / f"{name}_{rows}.csv"
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        with duckdb.connect(str(table_file(rows)), read_only=True) as connection:
            connection.execute(
                f"COPY ({query}) TO ? (FORMAT csv, NULL '{null}')", [str(unfinished)]
            ).fetchall()
        unfinished.rename(path)
    return path


def compare(name, path, limit=None):
    with scratch_folder() as folder:
        peer = run_python(
            "-c", PEER, Path(folder) / "peer.duckdb", path, *(["memory_limit", limit] if limit else [])
        )
        flags = ["--memory-limit", limit] if limit else []
        own = run_indb(Path(folder) / "own.duckdb", "load", path, "--table", "t", *flags)
    assert own.output["rows"] == peer.output["rows"]
    print(
        f"{name}: {path.stat().st_size / 1e9:.2f} GB, {own.seconds / peer.seconds:.2f} times the peer's time"
    )
    report("  read_csv", peer)
    report("  indb load", own, peer)


def main(rows):
    clean = csv_file("clean", rows, "FROM t")
    compare("clean", clean)
    compare("clean, --memory-limit 300MB", clean, "300MB")
    compare("NA, $1,234.50, 12.5%, 31/01/2024", csv_file("saved", rows, AS_PEOPLE_SAVE, "NA"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else ROWS)
