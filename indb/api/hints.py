"""Each method's keywords, for editors and type checkers. Written by `python scripts/write_hints.py`."""
# ruff: noqa: E501
# fmt: off

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class _ReadingAFile(TypedDict, total=False):
    format: Literal["arff", "baskets", "csv", "excel", "json", "libsvm", "parquet", "sas", "spss", "stata"] | None
    sheet: str | None
    encoding: str | None
    separator: str | None
    quoting: Literal["backslash", "double", "none", "single"] | None
    header: int | None
    names: Sequence[str] | None
    ragged: Literal["pad", "skip"] | None
    null: Sequence[str | float] | float | None
    decimal: Literal[",", "."] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    text: Sequence[str] | None


class _RowsAndColumns(TypedDict, total=False):
    target: str | None
    task: Literal["classification", "regression"] | None
    positive: bool | int | float | str | None
    features: Sequence[str] | None
    exclude: Sequence[str] | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    ordinal: Sequence[str] | None
    key: str | None
    weight: str | None
    count: str | None
    where: str | None
    seed: int | None


class _RelatedTables(TypedDict, total=False):
    join: Sequence[str] | None
    known_at: Sequence[str] | None
    as_of: str | None
    always_known: Sequence[str] | None
    exact_times: Sequence[str] | None


class _SplittingIntoTrainingAndTestRows(TypedDict, total=False):
    group_by: str | None
    no_entities: bool | None
    time_by: str | None


class _OneModelForEachGroup(TypedDict, total=False):
    by: str | None
    min_group_rows: int | None


class _DerivedColumns(TypedDict, total=False):
    no_date_parts: bool | None
    words: Sequence[str] | None
    no_words: bool | None


class _Tuning(TypedDict, total=False):
    top_features: int | None
    tune: bool | None
    metric: Literal["accuracy", "auc", "average_precision", "balanced_accuracy", "brier", "cost", "f1", "kappa", "log_loss", "macro_f1", "mae", "mcc", "r2", "rmse"] | None


class _RareClassesAndCosts(TypedDict, total=False):
    class_weight: Sequence[str] | Mapping[Any, Any] | None
    resample: Literal["over", "under"] | None
    resample_ratio: float | None
    priors: Sequence[str] | Mapping[Any, Any] | None
    costs: Sequence[str] | Mapping[Any, Any] | None
    threshold: str | float | None


class _Algorithms(TypedDict, total=False):
    keep_extremes: bool | None
    max_depth: int | None
    min_leaf: int | None
    min_split: int | None
    sample_rows: int | None
    min_gain: float | None
    prune: Literal["cost-complexity", "none", "pessimistic", "reduced-error"] | None
    cp: float | None
    prune_on: Literal["error", "log-loss", "squared"] | None
    confidence: float | None
    shrinkage: float | None
    criterion: Literal["chi-square", "entropy", "error", "gain-ratio", "gini", "variance"] | None
    monotone: Sequence[str] | Mapping[Any, Any] | None
    bins: int | None
    alpha: float | None
    no_bonferroni: bool | None
    smoothing: float | None
    trees: int | None
    feature_share: float | None
    sql_only: bool | None
    learning_rate: float | None
    l2: float | None
    no_early_stopping: bool | None
    pairs: int | None
    kernel: Literal["linear", "poly", "rbf", "sigmoid"] | None
    c: float | None
    nu: float | None
    gamma: float | None
    degree: int | None
    coef0: float | None
    epsilon: float | None
    loss: Literal["hinge", "squared-hinge"] | None
    solver: Literal["batch", "exact", "nystrom"] | None
    landmarks: int | None
    scale: Literal["minmax", "none", "robust", "standard"] | None
    batch_size: int | None
    max_iterations: int | None
    hidden: str | int | Sequence[int] | None
    activation: Literal["relu", "sigmoid", "tanh"] | None
    weight_decay: float | None
    epochs: float | None
    neighbors: int | None
    weighting: Literal["distance", "squared", "uniform"] | None
    distance: Literal["learned", "standard"] | None
    cases: int | None
    searched: int | None
    penalty: float | None
    l1: float | None
    interactions: bool | None
    log: Sequence[str] | None
    base_score: float | None
    base_odds: float | None
    pdo: float | None
    max_bins: int | None
    min_bin_share: float | None
    bin_edges: Sequence[str] | Mapping[Any, Any] | None
    special_codes: Sequence[str] | Mapping[Any, Any] | None
    reason_text: Sequence[str] | Mapping[Any, Any] | None
    exposure: str | None
    search: Literal["k2", "tan"] | None
    max_parents: int | None
    max_rules: int | None
    max_conditions: int | None
    no_ranking_rules: bool | None
    optimisations: int | None
    support: float | None
    min_coverage: int | None
    population: int | None
    generations: int | None
    time_limit: float | None
    learners: Sequence[str] | None


class _RowsAndColumnsToCluster(TypedDict, total=False):
    features: Sequence[str] | None
    exclude: Sequence[str] | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    ordinal: Sequence[str] | None
    key: str | None
    weight: str | None
    count: str | None
    where: str | None
    seed: int | None


class _Clusters(TypedDict, total=False):
    algorithm: Literal["em", "kmeans", "som"] | None
    clusters: int | None
    restarts: int | None
    scale: Literal["none", "robust", "standard"] | None
    covariance: Literal["diagonal", "full"] | None
    grid: str | None


class _RowsAndColumnsToAssociate(TypedDict, total=False):
    features: Sequence[str] | None
    exclude: Sequence[str] | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    key: str | None
    count: str | None
    where: str | None
    seed: int | None


class _BasketsAndItems(TypedDict, total=False):
    basket: Sequence[str] | None
    item: str | None
    by_column: bool | None
    bins: int | None


class _ItemsetsAndRules(TypedDict, total=False):
    support: float | None
    confidence: float | None
    consequent: Sequence[str] | None
    improvement: float | None
    significance: float | None
    redundant: bool | None
    max_size: int | None
    max_itemsets: int | None


class _Events(TypedDict, total=False):
    entity: str | None
    order_by: str | None
    item: str | None
    where: str | None


class _PatternsAndRules(TypedDict, total=False):
    support: float | None
    max_gap: str | float | None
    max_span: str | float | None
    max_size: int | None
    max_patterns: int | None
    confidence: float | None
    significance: float | None


class _Edges(TypedDict, total=False):
    source: str | None
    destination: str | None
    weight: str | None
    undirected: bool | None
    where: str | None


class _Outliers(TypedDict, total=False):
    algorithm: Literal["blend", "isolation", "mixture", "svm"] | None
    share: float | None
    nu: float | None
    gamma: float | None
    solver: Literal["exact", "nystrom"] | None
    landmarks: int | None
    components: int | None
    covariance: Literal["diagonal", "full"] | None


class _FurtherColumns(TypedDict, total=False):
    reasons: int | None
    reasons_for: bool | int | float | str | None
    explain: bool | None
    interval: float | None


class _RowsAndColumnsToEvaluate(TypedDict, total=False):
    allow_unusable: bool | None
    related: Sequence[str] | Mapping[Any, Any] | None
    positive: bool | int | float | str | None
    weight: str | None
    count: str | None
    where: str | None


class _SegmentsAndFairness(TypedDict, total=False):
    by: Sequence[str] | None
    favourable: bool | int | float | str | None


class _RowsAndColumnsToMonitor(TypedDict, total=False):
    period: str | None
    exclude: Sequence[str] | None
    where: str | None
    count: str | None
    related: Sequence[str] | Mapping[Any, Any] | None


class _AModelOfAnotherLibrary(TypedDict, total=False):
    target: str | None
    classes: Sequence[bool | int | float | str] | None
    positive: bool | int | float | str | None
    features: Sequence[str] | None
    levels: Sequence[str] | Mapping[Any, Any] | None
    rounds: int | None
    unseen: bool | None
    key: str | None
    where: str | None


class Load(_ReadingAFile, total=False):
    replace: bool | None


class Fit(_RowsAndColumns, _RelatedTables, _SplittingIntoTrainingAndTestRows, _OneModelForEachGroup, _DerivedColumns, _Tuning, _RareClassesAndCosts, _ReadingAFile, _Algorithms, total=False):
    query: str | None
    protected: Sequence[str] | None
    algorithm: str | None
    name: str | None
    note: str | None
    holdout: float | None
    refit: bool | None
    replace: bool | None
    favourable: bool | int | float | str | None
    test_from: str | float | None


class Cluster(_RowsAndColumnsToCluster, _RelatedTables, _ReadingAFile, _Clusters, total=False):
    query: str | None
    name: str | None
    replace: bool | None
    note: str | None


class Associate(_RowsAndColumnsToAssociate, _ReadingAFile, _BasketsAndItems, _ItemsetsAndRules, total=False):
    query: str | None
    name: str | None
    replace: bool | None
    note: str | None


class Sequences(_Events, _PatternsAndRules, _ReadingAFile, total=False):
    query: str | None
    name: str | None
    replace: bool | None
    note: str | None


class Links(_Edges, _ReadingAFile, total=False):
    query: str | None
    into: str | None
    similar: int | None
    picture: str | None
    replace: bool | None
    damping: float | None
    resolution: float | None
    seed: int | None
    note: str | None


class Outliers(_RowsAndColumnsToCluster, _RelatedTables, _ReadingAFile, _Outliers, total=False):
    query: str | None
    name: str | None
    replace: bool | None
    note: str | None


class Predict(_ReadingAFile, _FurtherColumns, total=False):
    query: str | None
    into: str | None
    out: str | PathLike[str] | None
    keep: Sequence[str] | None
    view: bool | None
    append: bool | None
    key: str | None
    period: str | None
    replace: bool | None
    where: str | None
    allow_unusable: bool | None
    related: Sequence[str] | Mapping[Any, Any] | None


class Evaluate(_RowsAndColumnsToEvaluate, _SegmentsAndFairness, _ReadingAFile, total=False):
    query: str | None
    costs: Sequence[str] | Mapping[Any, Any] | None
    threshold: float | None
    cutoffs: bool | None
    group_by: str | None
    actual: str | None
    predicted: str | None
    probability: str | None
    task: Literal["classification", "regression"] | None


class Monitor(_RowsAndColumnsToMonitor, _ReadingAFile, total=False):
    query: str | None
    every: Literal["day", "month", "quarter", "week", "year"] | None
    fail_above: float | None
    scored_rows: int | None


class Validate(_RowsAndColumns, _RelatedTables, _SplittingIntoTrainingAndTestRows, _OneModelForEachGroup, _DerivedColumns, _Tuning, _RareClassesAndCosts, _ReadingAFile, _Algorithms, total=False):
    query: str | None
    protected: Sequence[str] | None
    algorithm: str | None
    method: Literal["bootstrap", "holdout", "jackknife", "kfold", "loo", "split"] | None
    folds: int | None
    repeats: int | None
    holdout: float | None


class Compare(_RowsAndColumns, _RelatedTables, _SplittingIntoTrainingAndTestRows, _OneModelForEachGroup, _DerivedColumns, _Tuning, _RareClassesAndCosts, _ReadingAFile, _RowsAndColumnsToEvaluate, _Algorithms, total=False):
    query: str | None
    protected: Sequence[str] | None
    algorithms: Sequence[str] | None
    folds: int | None


class Report(_RowsAndColumnsToEvaluate, _SegmentsAndFairness, _ReadingAFile, total=False):
    query: str | None
    out: str | PathLike[str] | None
    replace: bool | None
    include_rows: bool | None


class Rank(_RowsAndColumns, _RelatedTables, _DerivedColumns, _ReadingAFile, total=False):
    query: str | None


class Show(TypedDict, total=False):
    importance: bool | None
    rules: bool | None
    splits: bool | None
    node: int | None
    cutoffs: bool | None
    costs: Sequence[str] | Mapping[Any, Any] | None
    history: bool | None
    picture: str | None
    depth: int | None
    replace: bool | None


class Export(_FurtherColumns, total=False):
    query: str | None
    format: Literal["json", "sql"] | None
    dialect: str | None
    keep: Sequence[str] | None
    related: Sequence[str] | Mapping[Any, Any] | None
    include_rows: bool | None


class Import(_AModelOfAnotherLibrary, _ReadingAFile, total=False):
    query: str | None
    name: str | None
    replace: bool | None
    note: str | None
    related: Sequence[str] | Mapping[Any, Any] | None


class Promote(_FurtherColumns, total=False):
    latest: bool | None
    undo: bool | None
    force: bool | None
    note: str | None


class Decide(TypedDict, total=False):
    query: str | None
    threshold: str | float | None
    costs: Sequence[str] | Mapping[Any, Any] | None
    note: str | None
    priors: Sequence[str] | Mapping[Any, Any] | None
    recalibrate: bool | None
    where: str | None
