"""Clusters as a model, whose prediction is a row's cluster."""

import math
from dataclasses import replace

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.sections import Cell, Section, Verbatim, counted
from indb.data.encoding import Encoding
from indb.learners.clusters import profiles
from indb.learners.clusters.centres import closeness, nearest, squared_distance_from_mean
from indb.learners.clusters.separation import are_separate
from indb.learners.clusters.silhouettes import KmeansTrial
from indb.methods.clustering.em import MixtureTrial
from indb.methods.clustering.mixture import Mixture, MixtureRow, root
from indb.methods.linear.scoring import shares_of
from indb.model.explanation import Explanation, pick_output
from indb.model.predictor import BasePredictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import Clustering, Task
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect

BRIEF_LINES = 16
MIN_TRAITS, MAX_TRAITS = 3, 6
TRAITS_STORED = 4
CHOSEN = "← chosen"


class ClusterPredictor(BasePredictor, kw_only=True):
    """The base of all models of clusters. Each list has an item for each cluster, the largest first except in a map."""

    target: None
    sizes: list[int]
    shares: list[float]
    """Each cluster's share of the rows' weight."""
    means: list[list[float]]
    """The mean encoded vector of each cluster's training rows."""
    unbent_means: list[list[float]] = []
    """For the numbers whose skew the encoding reduces (their bend): the means without that transformation."""
    p_value: float | None = None
    """The chance of so much evidence for separate groups in rows that have none. None if it was not tested."""

    @property
    def task(self) -> Task:
        return Clustering(len(self.sizes))

    def _encoded_centres(self) -> tuple[Encoding, Floats]:
        """Return the encoding, and the centres in the shape of `means`."""
        raise NotImplementedError

    def _evidence_sections(self, brief: bool) -> list[Section]:
        raise NotImplementedError

    def _trial_rows(self) -> list[list[object]]:
        return []

    def _check(self, encoding: Encoding, clusters: int) -> None:
        if not clusters or {len(self.sizes), len(self.shares), len(self.means)} != {clusters}:
            raise ValueError("the sizes do not match the clusters")
        has_width = set(map(len, self.means)) == {encoding.width}
        if not has_width or encoding.products or not any(row[0] > 0 for row in self.means):
            raise ValueError("the means do not match the encoding")
        bent = sum(each.bend is not None for each in encoding.numbers)
        if np.shape(self.unbent_means or [[]] * clusters) != (clusters, bent):
            raise ValueError("the means of the bent numbers do not match the encoding")

    def verdict_lines(self) -> list[str]:
        if self.p_value is None or are_separate(self.p_value):
            return []
        finding = (
            f"No clusters were found: rows without any groups can look like these (p = {self.p_value:.2g})."
        )
        return [f"{finding} {self._without_groups()}"]

    def _without_groups(self) -> str:
        """Say what the model is, given that the rows have no groups."""
        if len(self.sizes) == 1:
            return "All rows are in cluster 1. To divide them anyway, give --clusters."
        return f"The {self.size()} that were asked for are slices of one cloud."

    def _chance_lines(self) -> list[str]:
        if not are_separate(self.p_value):
            return []
        chance = f"p = {self.p_value:.2g}" if (self.p_value or 0) >= 0.001 else "p < 0.001"
        finding = f"The rows differ from a single cloud beyond what chance explains ({chance})"
        return [f"{finding}: they form groups, or lie along a curve."]

    def _traits(self, is_inside: Flags | None = None) -> list[profiles.Trait]:
        """Return the traits of the clusters, or of the unions of them in `is_inside`, of shape (unions, clusters)."""
        encoding, centres = self._encoded_centres()
        shares, means, unbent_means = map(np.array, (self.shares, self.means, self.unbent_means))
        if is_inside is not None:
            parts, shares = is_inside * shares, is_inside @ shares
            parts /= np.where(shares > 0, shares, 1)[:, None]
            means, unbent_means, centres = parts @ means, parts @ unbent_means, parts @ centres
        return profiles.traits(encoding, self.features, shares, means, unbent_means, centres)

    def _between_variances(self) -> Floats:
        """Return each feature's variance between the clusters."""
        means, shares = np.array(self.means)[:, 1:], np.array(self.shares)
        indexes = [term[0].feature for term in self._encoded_centres()[0].terms[1:]]
        return np.bincount(indexes, shares @ (means - shares @ means) ** 2, len(self.features)).astype(float)

    def importance(self) -> dict[str, float]:
        return shares_of(self.features, self._between_variances())

    def size(self) -> str:
        return counted(len(self.sizes), "cluster")

    def describe(self, brief: bool) -> list[Section]:
        traits, count = self._traits(), len(self.sizes)
        limit = min(max(BRIEF_LINES // count, MIN_TRAITS), MAX_TRAITS) if brief else MAX_TRAITS
        rows = profiles.summary_rows(traits, range(1, count + 1), self.sizes, self.shares, limit)
        sections = [Section("Clusters", header=["cluster", *profiles.SUMMARY_HEADER], rows=rows)]
        sections += [Section(lines=[line]) for line in self._chance_lines()]
        sections += self._evidence_sections(brief)
        return sections if brief else [*sections, profiles.side_by_side(traits, count)]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        traits, clusters, cells = self._traits(), list[list[object]](), list[list[object]]()
        for index, (size, share) in enumerate(zip(self.sizes, self.shares, strict=True)):
            clusters.append([index + 1, size, share, profiles.description(traits, index, TRAITS_STORED)])
            for each in traits:
                figures = (each.values[index], each.overall, each.contrasts[index], each.centres[index])
                finite = (float(figure) if math.isfinite(figure) else None for figure in figures)
                statistic = "mean" if each.code is None else "share"
                cells.append([index + 1, each.feature.name, statistic, each.level, *finite])
        return {"clusters": clusters, "cluster_profiles": cells, "cluster_trials": self._trial_rows()}


class CentresPredictor(ClusterPredictor, kw_only=True):
    """Clusters in which a row belongs to the nearest centre."""

    encoding: Encoding
    centres: list[list[float]]
    """Shape (clusters, terms)."""

    def __post_init__(self) -> None:
        self.encoding.check(self.features)
        self._check(self.encoding, len(self.centres))
        if set(map(len, self.centres)) != {self.encoding.width}:
            raise ValueError("the centres do not match the encoding")

    def _encoded_centres(self) -> tuple[Encoding, Floats]:
        return self.encoding, np.array(self.centres)

    def score(self, steps: ScoringSteps) -> Scores:
        encoding, centres = self._encoded_centres()
        row, index, closest = nearest(steps, encoding, self.features, centres)
        distance = root(q.greatest(q.sub(squared_distance_from_mean(row), q.mul(2.0, closest)), 0.0))

        def base(chosen: q.Expr) -> q.Expr:
            return pick_output(chosen, [*map(row.base, closeness(encoding, centres))])

        def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
            # A column's effect is the row's deviation from the overall mean, times the centre's deviation.
            moves = replace(row, model=chosen).contributions(closeness(encoding, centres))
            return {feature.name: each for feature, each in zip(self.features, moves, strict=True)}

        return Scores([index], {"distance": distance}, Explanation("closeness", base, contributions))

    def _explained_share(self) -> float:
        total = profiles.total_variance(self.encoding) or 1.0
        return min(float(self._between_variances().sum()) / total, 1.0)


class KmeansPredictor(CentresPredictor, kw_only=True):
    silhouette: float
    trials: list[KmeansTrial] = []

    def _evidence_sections(self, brief: bool) -> list[Section]:
        lines = [
            f"They explain {self._explained_share():.0%} of the variance. Their silhouette is {self.silhouette:.2f}: "
            "near 1 for separate groups, near 0 for groups that overlap."
        ]
        rows: list[list[Cell]] = []
        for each, is_chosen in self._marked_trials():
            figures = f"{each.explained_share:.0%}", f"{each.silhouette:.3f}"
            rows.append([each.clusters, *map(Verbatim, figures), CHOSEN * is_chosen])
        header = ["clusters", "variance explained", "silhouette", ""]
        title = "How many clusters (the best silhouette wins, unless chance explains it)"
        tried = [Section(title, header=header, rows=rows)] if rows else []
        return [Section(lines=lines), *tried] if len(self.centres) > 1 else tried

    def _marked_trials(self) -> list[tuple[KmeansTrial, bool]]:
        return [(each, each.clusters == len(self.centres)) for each in self.trials]

    def _trial_rows(self) -> list[list[object]]:
        return [
            [each.clusters, is_chosen, each.explained_share, each.silhouette, None, None, None]
            for each, is_chosen in self._marked_trials()
        ]


class MixturePredictor(ClusterPredictor, kw_only=True):
    mixture: Mixture
    trials: list[MixtureTrial] = []

    def __post_init__(self) -> None:
        self.mixture.check(self.features)
        self._check(self.mixture.encoding, len(self.mixture.components))

    def _encoded_centres(self) -> tuple[Encoding, Floats]:
        encoding = self.mixture.encoding
        flags = [math.nan] * (len(encoding.dense_terms) - len(encoding.numbers) - 1)
        centres = [[1, *each.means, *flags, *each.level_shares] for each in self.mixture.components]
        return encoding, np.array(centres)

    def score(self, steps: ScoringSteps) -> Scores:
        row = MixtureRow.of(steps, self.mixture, self.features)
        memberships = steps.add(row.memberships(steps), name="probability")
        extras = {"distance": row.distance(), "probability": q.switch(row.likeliest, enumerate(memberships))}
        extras |= {f"probability_{number}": each for number, each in enumerate(memberships, 1)}

        def base(chosen: q.Expr) -> q.Expr:
            return pick_output(chosen, [math.log(each.share) for each in self.mixture.components])

        def contributions(chosen: q.Expr) -> dict[str, q.Expr]:
            """Return each column's log density in the row's cluster, minus its mean over the clusters."""
            by_name = {name: [each[name] for each in row.column_logs] for name in row.column_logs[0]}
            return {
                name: q.sub(q.switch(chosen, enumerate(logs)), q.div(q.total(logs), float(len(logs))))
                for name, logs in by_name.items()
            }

        return Scores([row.likeliest], extras, Explanation("softmax_input", base, contributions))

    def _marked_trials(self) -> list[tuple[MixtureTrial, bool]]:
        alike = (each for each in self.trials if each.components == len(self.sizes))
        best = min(alike, key=lambda each: each.bic, default=None)
        return [(each, each is best) for each in self.trials]

    def _evidence_sections(self, brief: bool) -> list[Section]:
        marked = self._marked_trials()
        form = next((each.covariance for each, is_chosen in marked if is_chosen), None)
        is_one_form = brief and len({each.components for each in self.trials}) > 1
        rows: list[list[Cell]] = [
            [each.components, each.covariance, each.log_likelihood, each.bic, CHOSEN * is_chosen]
            for each, is_chosen in marked
            if each.covariance == form or not is_one_form
        ]
        header = ["clusters", "covariance", "log likelihood", "BIC", ""]
        title = "Mixtures tried (the lowest BIC wins, unless chance explains it)"
        return [Section(title, header=header, rows=rows)] if len(marked) > 1 else []

    def _trial_rows(self) -> list[list[object]]:
        return [
            [each.components, is_chosen, None, None, each.covariance, each.log_likelihood, each.bic]
            for each, is_chosen in self._marked_trials()
        ]
