"""One row through the stored function on PostgreSQL, beside a lookup of that row by its key:

    INDB_SERVERS=postgres .ci/servers python -m tests.benchmarks.one_row

The connection is kept. Drivers such as psycopg and JDBC prepare a statement that it repeats, so both ways are timed.
"""

import statistics
import time

import psycopg

from tests.servers import PostgresLab

LOOKUP = "SELECT * FROM loans WHERE loan_id = %s"
SCORE = "SELECT p.* FROM loans l, indb.predict_{}(l) p WHERE l.loan_id = %s"
CALLS = 300


def median_milliseconds(connection, statement, keys, is_prepared):
    times = []
    for key in keys:
        started = time.perf_counter()
        [_] = connection.execute(statement, [key], prepare=is_prepared).fetchall()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def main():
    with PostgresLab() as lab:
        lab.db.demo()
        lab.server.execute("CREATE UNIQUE INDEX ON loans (loan_id); ANALYZE loans")
        with psycopg.connect(lab.url(), autocommit=True) as connection:
            keys = [key for (key,) in connection.execute("SELECT loan_id FROM loans LIMIT %s", [CALLS])]
            for algorithm in "scorecard", "boost":
                lab.db.fit("loans", target="defaulted", algorithm=algorithm, name=algorithm)
                for is_prepared in True, False:
                    lookup = median_milliseconds(connection, LOOKUP, keys, is_prepared)
                    score = median_milliseconds(connection, SCORE.format(algorithm), keys, is_prepared)
                    how = "prepared" if is_prepared else "not prepared"
                    print(
                        f"{algorithm}, {how}: {score:.2f} ms, {score / lookup:.1f} times the lookup's {lookup:.2f}"
                    )


if __name__ == "__main__":
    main()
