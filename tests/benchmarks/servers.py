"""A depth-8 tree on PostgreSQL and Spark: INDB_SERVERS=postgres .ci/servers python -m tests.benchmarks.servers [PART ...]

The parts are postgres and spark. Spark runs in this process, with its default settings.
"""

import tempfile
import time
from pathlib import Path

import duckdb

import indb
from tests.benchmarks.harness import report, run_indb, run_parts, run_python, table_file
from tests.benchmarks.relay import Relay
from tests.servers import PostgresLab

ROWS = 1_000_000
SIZES = (ROWS, 10 * ROWS)
EXPORT_AND_TRAIN = """
import io, sys, psycopg, pyarrow.csv
from sklearn.tree import DecisionTreeClassifier
from tests.benchmarks.exporting import as_matrix, coded
with psycopg.connect(sys.argv[1]) as connection, connection.cursor().copy("COPY t TO STDOUT (FORMAT csv, HEADER)") as copy:
    text = io.BytesIO()
    text.writelines(copy)
text.seek(0)
features, target = coded(pyarrow.csv.read_csv(text), {})
DecisionTreeClassifier(max_depth=8).fit(as_matrix(features), target)
print("{}")
"""


def parquet_file(rows, folder):
    with duckdb.connect(table_file(rows), read_only=True) as connection:
        connection.execute("COPY t TO ?", [str(path := Path(folder) / f"t{rows}.parquet")]).fetchall()
    return path


def postgres():
    for rows in SIZES:
        with PostgresLab() as lab, tempfile.TemporaryDirectory() as folder:
            lab.db.load(parquet_file(rows, folder), "t")
            lab.server.execute("VACUUM ANALYZE t")
            relay, peer = Relay(lab.url()), None
            if rows == ROWS:
                report("export + scikit-learn's tree", peer := run_python("-c", EXPORT_AND_TRAIN, relay.url))
                print(f"    {relay.taken():.1f} MB reached the client")
            report(
                f"indb, {rows:,} rows",
                run_indb(relay.url, "fit", "--table", "t", "--max-depth", "8", "--holdout", "0"),
                peer,
            )
            print(f"    {relay.taken():.1f} MB reached the client")


def mllib_tree(table):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import StringIndexer, VectorAssembler

    text = [name for name, kind in table.dtypes if kind == "string"]
    codes, numbers = (
        [f"{name}_code" for name in text],
        [name for name in table.columns if name not in [*text, "y"]],
    )
    stages = [
        StringIndexer(inputCols=text, outputCols=codes),
        VectorAssembler(inputCols=numbers + codes, outputCol="features"),
        DecisionTreeClassifier(labelCol="y", maxDepth=8, maxBins=255),
    ]
    Pipeline(stages=stages).fit(table.fillna(-999))


def spark():
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.sql.warehouse.dir": folder,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.memory": "6g",
        }
        session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("ERROR")
        statements, fetched = [], []
        db = indb.connect(session, show_sql=statements.append)

        original = type(session.range(1)).toArrow

        def counted(frame):
            fetched.append((rows := original(frame)).nbytes)
            return rows

        type(session.range(1)).toArrow = counted

        def timed(name, fit):
            statements.clear(), fetched.clear()
            started = time.perf_counter()
            fit()
            work = (
                f"{len(statements)} statements, {sum(fetched) / 1e6:.1f} MB of statistics"
                if statements
                else ""
            )
            print(f"{name:34}{time.perf_counter() - started:7.2f} s  {work}", flush=True)

        for rows, turns in ((ROWS, ["cold", "warm"]), (10 * ROWS, ["warm"])):
            session.read.parquet(str(parquet_file(rows, folder))).write.mode("overwrite").saveAsTable("t")
            for turn in turns:
                timed(f"MLlib, {rows:,} rows, {turn}", lambda: mllib_tree(session.table("t")))
                timed(f"indb, {rows:,} rows, {turn}", lambda: db.fit("t", max_depth=8, holdout=0))
        session.stop()


if __name__ == "__main__":
    run_parts(postgres, spark)
