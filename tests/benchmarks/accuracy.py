"""Default fits against established tools: python -m tests.benchmarks.accuracy FOLDER [ALGORITHM ...]

The folder holds public tables as NAME.parquet, in their published row order. peer_scores.csv names them and their
targets, and gives the other tools' scores on the same folds. A row's fold is its position modulo 5.
"""

import csv
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
from sklearn import metrics

import indb
from indb.learners.algorithms import ALGORITHMS

PEERS = {
    "cart": ["rpart", "rpart_pruned", "j48", "sklearn_tree_tuned"],
    "c45": ["j48"],
    "m5": ["m5p"],
    "forest": ["random_forest"],
    "boost": ["catboost", "lightgbm"],
    "gam": ["ebm"],
    "svm": ["rbf_svm"],
    "linear-svm": ["linear_svm"],
    "logistic": ["logistic"],
    "linear": ["linear"],
    "bayes": ["naive_bayes"],
    "bayesnet": ["bayesnet_tan"],
    "mlp": ["mlp"],
    "knn": ["knn"],
    "oner": ["oner"],
    **{name: ["jrip"] for name in ("ripper", "cba", "rough", "fuzzy", "genetic")},
    "scorecard": ["logistic"],
    "auto": ["catboost", "lightgbm"],
}
ALL_FOLDS_UNDER = 5_000


def fold_scores(connection, fold, target, task, algorithm):
    options = (
        {"algorithm": "svm", "kernel": "linear"} if algorithm == "linear-svm" else {"algorithm": algorithm}
    )
    for name, is_test in (("training", False), ("test", True)):
        rows = f"FROM whole WHERE (rowid % 5 = {fold}) = {is_test}"
        connection.execute(f"CREATE OR REPLACE TABLE {name} AS {rows}").fetchall()
    db = indb.connect(connection)
    model = db.fit("training", target=target, task=task, holdout=0, name="m", **options)
    db.predict("m", "test", into=f"scored{fold}")
    scored = connection.sql(f"FROM scored{fold}").fetchnumpy()
    actual, predicted = scored[target], scored["prediction"]
    if task == "regression":
        return {"r2": metrics.r2_score(actual, predicted)}
    scores, labels = {"accuracy": metrics.accuracy_score(actual, predicted)}, model.predictor.target.labels
    if len(labels) == 2:
        first = next(name for name in scored if name.startswith("probability_"))
        scores["auc"] = metrics.roc_auc_score(actual == labels[0], scored[first])
    return scores


@cache
def mean_scores(path, target, task, algorithm):
    with duckdb.connect() as connection:
        [(rows,)] = connection.execute("CREATE TABLE whole AS FROM read_parquet(?)", [str(path)]).fetchall()
        folds = range(5) if rows < ALL_FOLDS_UNDER else [0]
        scores = [fold_scores(connection, fold, target, task, algorithm) for fold in folds]
    return {metric: np.mean([each[metric] for each in scores]) for metric in scores[0]}


def compare(folder, algorithm):
    leads = defaultdict(list)
    for row in csv.DictReader(Path(__file__).with_name("peer_scores.csv").read_text().splitlines()):
        path, metric = folder / f"{row['table']}.parquet", row["metric"]
        peers = {peer: float(row[peer]) for peer in PEERS[algorithm] if row[peer]}
        task = "regression" if metric == "r2" else "classification"
        if peers and path.exists() and task in ALGORITHMS[algorithm.removeprefix("linear-")].tasks:
            score = mean_scores(path, row["target"], task, algorithm)[metric]
            print(f"    {row['table']:20}{metric:9}{score:.4f}  {peers}", flush=True)
            for peer, theirs in peers.items():
                leads[metric, peer].append(score - theirs)
    for (metric, peer), each in sorted(leads.items()):
        print(f"{algorithm}: {metric} {np.mean(each):+.4f} against {peer}, over {len(each)} tables")


if __name__ == "__main__":
    for name in sys.argv[2:] or PEERS:
        compare(Path(sys.argv[1]), name)
