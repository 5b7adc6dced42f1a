"""Holte's 1R: a rule for each value of the one column that makes the fewest errors."""

import numpy as np

from indb.core.arrays import Floats
from indb.data.training import Training
from indb.learners.rules.batch import CodeTest, fetch_batch
from indb.learners.rules.coverage import count_list
from indb.learners.rules.growing import information_bits
from indb.learners.rules.options import OnerOptions
from indb.learners.rules.predictor import OneRule
from indb.methods.counting.statistics import MANY_LEVELS


def fit_oner(training: Training, options: OnerOptions) -> OneRule:
    batch = fetch_batch(training, options.sample_rows).in_intervals()
    tables = [batch.class_table(i) for i in range(len(training.features))]
    floor = batch.size - max(batch.class_counts(batch.all_rows))
    errors = list(map(_errors, tables))
    is_useful = min(errors) < floor
    if is_useful:
        best = min(range(len(tables)), key=lambda i: (errors[i], -information_bits(tables[i])))
    else:  # the most informative column may still rank the rows
        training.notes.append(
            "No single column makes fewer errors than always predicting the commonest class."
        )
        best = int(np.argmax([_net_bits(each) for each in tables]))
    has_rules = is_useful or _net_bits(tables[best]) > 0
    codes = np.flatnonzero(tables[best].any(axis=1)).tolist() if has_rules else []
    rules = count_list(batch, [(CodeTest(best, 1 << code),) for code in codes])
    return OneRule(target=training.target, features=training.features, rule_set=rules)


def _errors(table: Floats) -> float:
    """Count a column's errors, from counts of the shape (codes, classes). A column with many values would win by
    fitting noise, so its errors are estimated leave-one-out."""
    second, first = np.sort(table, axis=1)[:, -2:].T
    if np.count_nonzero(first) <= MANY_LEVELS:
        return float(table.sum() - first.sum())
    return float(table.sum() - (first * np.clip((first - second) / 2, 0, 1) * (first > 1)).sum())


def _net_bits(table: Floats) -> float:
    """Return the column's information about the class, less the penalty of the Bayesian information criterion."""
    parameters = (table.any(axis=1).sum() - 1) * (table.any(axis=0).sum() - 1)
    return information_bits(table) - float(parameters * np.log2(table.sum()) / 2)
