"""Scoring with an imported model, against its own library: python -m tests.benchmarks.importing [lightgbm|xgboost ...]

Each library trains 100 trees with its defaults. Its own route exports the table through Arrow, predicts, and stores
the rows with their predictions. Both sides are timed as whole processes, and their predictions are compared.
"""

import json
import sys

import duckdb

from tests.benchmarks.exporting import costs_so_far, export
from tests.benchmarks.harness import ROWS, report, run_indb, run_parts, run_peer, working_copy

TREES = 100


def train(library, features, target, levels, file):
    if library == "lightgbm":
        import lightgbm

        rows = lightgbm.Dataset(features, target, categorical_feature=list(levels))
        lightgbm.train({"objective": "binary", "verbose": -1}, rows, TREES).save_model(file)
    else:
        import xgboost

        types = ["c" if name in levels else "q" for name in features.column_names]
        rows = xgboost.DMatrix(features, target, feature_types=types, enable_categorical=True)
        xgboost.train({"objective": "binary:logistic"}, rows, TREES).save_model(file)


def score_with_library(library, path, file, levels):
    import pyarrow

    features, _ = export(path, "t", {name: pyarrow.array(each) for name, each in json.loads(levels).items()})
    if library == "lightgbm":
        import lightgbm

        probability = lightgbm.Booster(model_file=file).predict(features)
    else:
        import xgboost

        probability = xgboost.Booster(model_file=file).inplace_predict(features)
    with duckdb.connect(path) as connection:
        connection.register("scores", {"probability": probability})
        connection.execute("CREATE TABLE peer_predictions AS FROM t POSITIONAL JOIN scores").fetchall()
    print(json.dumps(costs_so_far()))


def compare(library, file_name):
    with working_copy(ROWS) as path:
        file, found = str(path.with_name(file_name)), {}
        train(library, *export(path, "test", found), found, file)
        levels = {name: each.to_pylist() for name, each in found.items()}
        given = [f"--levels={name}={','.join(each)}" for name, each in levels.items()]
        report(
            "indb import",
            run_indb(path, "import", file, "--table", "test", "--target", "y", "--name", "m", *given),
        )
        peer = run_peer("importing", "peer", library, path, file, json.dumps(levels))
        report(f"export, {library}, write back", peer)
        report("indb predict", run_indb(path, "predict", "m", "--table", "t"), peer)
        with duckdb.connect(str(path)) as connection:
            gap = "max(abs(own.probability_1 - peer.probability))"
            query = f"SELECT {gap} FROM m_predictions own JOIN peer_predictions peer USING (x2, x3)"
            print(
                f"    the greatest difference in a probability is {connection.execute(query).fetchall()[0][0]:.1e}"
            )


def lightgbm():
    compare("lightgbm", "model.txt")


def xgboost():
    compare("xgboost", "model.ubj")


if __name__ == "__main__":
    score_with_library(*sys.argv[2:]) if sys.argv[1:2] == ["peer"] else run_parts(lightgbm, xgboost)
