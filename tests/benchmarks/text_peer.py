"""TF-IDF and a linear model in scikit-learn, as one process: python -m tests.benchmarks.text_peer FILE TARGET TEXT...

It trains on the rows of a Parquet file where `is_test` is false, choosing among three penalties in three folds, and
scores the others.
"""

import json
import os
import sys

# Threads only slow these sparse fits down.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pandas as pd
from sklearn import compose, impute, linear_model, metrics, model_selection, pipeline, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer


def encoder(table, texts):
    numbers = list(table.select_dtypes("number"))
    categories = [name for name in table if name not in (*numbers, *texts)]
    parts = [(TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), name) for name in texts]
    parts.append((preprocessing.OneHotEncoder(handle_unknown="ignore"), categories))
    parts.append((pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), numbers))
    return compose.make_column_transformer(*parts)


def main(path, target, *texts):
    table = pd.read_parquet(path).fillna(dict.fromkeys(texts, ""))
    is_test, actual = table.pop("is_test"), table.pop(target)
    is_number, encode = actual.dtype.kind == "f", encoder(table, texts)
    folds = model_selection.KFold(3, shuffle=True, random_state=0)
    if is_number:
        search = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [0.1, 1, 10]}, cv=folds)
    else:
        learner = linear_model.LogisticRegression(max_iter=1000)
        search = model_selection.GridSearchCV(learner, {"C": [1, 10, 100]}, scoring="neg_log_loss", cv=folds)
    search.fit(encode.fit_transform(table[~is_test]), actual[~is_test])
    unseen = encode.transform(table[is_test])
    if is_number:
        score = metrics.r2_score(actual[is_test], search.predict(unseen))
    else:
        score = metrics.roc_auc_score(actual[is_test], search.predict_proba(unseen)[:, 1])
    print(json.dumps({"score": score}))


if __name__ == "__main__":
    main(*sys.argv[1:])
