"""One row through the stored function on PostgreSQL, beside a lookup of that row by its key:

    INDB_SERVERS=postgres .ci/servers python -m tests.benchmarks.one_row

The connection is kept. Drivers such as psycopg and JDBC prepare a statement that it repeats, so both ways are timed.
"""

import statistics
import tempfile
import time

import psycopg

from tests.benchmarks.servers import parquet_file
from tests.servers import PostgresLab

LOOKUP = "SELECT * FROM t WHERE id = %s"
SCORE = "SELECT p.* FROM t, indb.predict_{}(t) p WHERE t.id = %s"
ROWS, CALLS = 50_000, 200


def median_milliseconds(connection, statement, keys, is_prepared):
    times = []
    for key in keys:
        started = time.perf_counter()
        [_] = connection.execute(statement, [key], prepare=is_prepared).fetchall()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def main():
    with PostgresLab() as lab, tempfile.TemporaryDirectory() as folder:
        lab.db.load(parquet_file(ROWS, folder), "t")
        lab.server.execute("ALTER TABLE t ADD id serial PRIMARY KEY; ANALYZE t")
        with psycopg.connect(lab.url(), autocommit=True) as connection:
            keys = range(1, ROWS, ROWS // CALLS)
            for algorithm in "scorecard", "boost":
                lab.db.fit("t", target="y", algorithm=algorithm, name=algorithm)
                for is_prepared in True, False:
                    lookup = median_milliseconds(connection, LOOKUP, keys, is_prepared)
                    score = median_milliseconds(connection, SCORE.format(algorithm), keys, is_prepared)
                    how = "prepared" if is_prepared else "not prepared"
                    print(
                        f"{algorithm}, {how}: {score:.2f} ms, {score / lookup:.1f} times the lookup's {lookup:.2f}"
                    )


if __name__ == "__main__":
    main()
