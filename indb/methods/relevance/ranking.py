"""Ranking columns by their relevance to the target, and the table that shows the ranking."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from indb.core.sections import Cell, Section, Verbatim
from indb.data.columns.feature import Feature
from indb.data.training import Training
from indb.methods.counting.preparation import sql_counter, statistics_for
from indb.methods.counting.statistics import CLASS_WEIGHTS
from indb.methods.relevance.measures import (
    Relevance,
    coarse_table,
    explained_share,
    information_value,
    measures,
    root_histograms,
)


class RankedColumn(Struct, omit_defaults=True):
    column: str
    gain: float
    split_info: float
    gain_ratio: float
    gini: float | None
    chi_square: float | None
    p_value: float | None
    null_share: float | None = None
    relevance: float | None = None
    """The share of the target's variation that the column explains. `--top-features` selects by it."""
    information_value: float | None = None
    """The information value of credit scoring. It exists only for two classes."""

    @classmethod
    def of(cls, measured: Relevance, features: Sequence[Feature], design_effect: float = 1) -> "RankedColumn":
        """Name a column's measures and add its p-value, with Rao and Scott's correction for rows that belong to
        entities."""
        from scipy.special import chdtrc

        freedom, statistic = measured.degrees_of_freedom, measured.chi_square
        p_value = None
        if statistic is not None and freedom:
            # Bonferroni's correction: the best of many thresholds looks significant even in noise.
            p_value = min(1.0, measured.splits_tried * float(chdtrc(freedom, statistic / design_effect)))
        figures = measured.gain, measured.split_info, measured.gain_ratio, measured.gini, statistic, p_value
        return cls(features[measured.feature].name, *figures)


def ranked_columns(training: Training) -> list[RankedColumn]:
    counter = sql_counter(training, training.rows, training.bins(), statistics_for(training, squares=True))
    totals = counter.totals(1)
    variance = float(counter.statistics.squared_error(totals)[0] / counter.statistics.weights(totals)[0])
    found = [each for histograms in root_histograms(counter) for each in measures(histograms, variance)]
    columns = [RankedColumn.of(each, training.features, training.rows.design_effect) for each in found]
    coarse = root_histograms(coarse_table(training))
    shares = np.concatenate([explained_share(each) for each in coarse])
    for each in coarse if training.target.classes == 2 else []:
        by_feature = np.split(each.stats[CLASS_WEIGHTS], each.segments.starts[1:], axis=1)
        for index, counts in zip(each.feature.tolist(), by_feature, strict=True):
            columns[index].information_value = information_value(counts)
    for column, feature, share in zip(columns, training.features, shares.tolist(), strict=True):
        column.null_share, column.relevance = feature.missing_share, share
    return sorted(columns, key=lambda column: -round(column.relevance or 0, 10))


def ranking_section(title: str, columns: Sequence[RankedColumn]) -> Section:
    """Tabulate the ranking with four decimals, as textbooks do. Measures that apply to no column are left out."""
    headings = {
        "relevance": "relevance",
        "gain": "gain",
        "split_info": "split info",
        "gain_ratio": "gain ratio",
        "gini": "Gini",
        "chi_square": "chi-square",
        "p_value": "p",
        "information_value": "IV",
        "null_share": "NULL",
    }
    shown = [name for name in headings if any(getattr(column, name) is not None for column in columns)]

    def cell(name: str, value: float | None) -> Cell:
        if value is None:
            return None
        if name == "p_value" and value < 1e-4:
            return Verbatim("<0.0001")
        return Verbatim(f"{value:.1%}" if name == "null_share" else f"{value:z.4f}")

    rows = [[column.column, *(cell(name, getattr(column, name)) for name in shown)] for column in columns]
    return Section(title, header=["column", *(headings[name] for name in shown)], rows=rows)
