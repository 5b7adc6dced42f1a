"""Up to format 2, forests and boosting stored packed trees, in which a field's meaning depended on the node.

    node                `left`            `detail`
    leaf                its cover         an index in `estimates`
    split on category   its left child    an index in `subsets`
    split on number     its left child    2 * (1 + an index in the feature's `edges`), plus 1 if missing goes right

An index just past the last edge meant that all numbers go left.
"""

from typing import Any

import numpy as np

from indb.core.arrays import Integers

LEAF = -1


def unpack_trees(algorithm: str, predictor: dict[str, Any]) -> None:
    if algorithm not in ("forest", "boost") or "parts" in predictor:
        return
    old = predictor["trees"]
    feature, left, detail = np.array([old["feature"], old["left"], old["detail"]], dtype=np.int64)
    order, roots = _level_order(old["roots"], feature, left)
    feature, left, detail = feature[order], left[order], detail[order]
    categorical = [index for index, each in enumerate(predictor["features"]) if each["role"] == "category"]
    is_leaf, on_category = feature == LEAF, np.isin(feature, categorical)
    on_number = ~is_leaf & ~on_category
    edges = [[*each, None] for each in old["edges"]]
    cuts = zip(feature[on_number].tolist(), (detail[on_number] // 2 - 1).tolist(), strict=True)
    predictor["trees"] = {
        "roots": roots.tolist(),
        "feature": feature.tolist(),
        "categorical_features": categorical,
        "threshold": [edges[index][cut] for index, cut in cuts],
        "missing_left": (detail[on_number] % 2 == 0).tolist(),
        "subset_index": detail[on_category].tolist(),
        "subsets": old["subsets"],
        "cover": left[is_leaf].tolist(),
        "value_index": detail[is_leaf].tolist(),
        "values": old["estimates"],
    }
    if algorithm == "boost":
        _name_link(predictor)


def _level_order(roots: list[int], feature: Integers, left: Integers) -> tuple[Integers, Integers]:
    """Return the nodes tree by tree and level by level, and where each tree starts among them."""
    lefts = left[feature != LEAF]
    if not np.array_equal(np.sort(np.concatenate([roots, lefts, lefts + 1])), np.arange(len(feature))):
        raise ValueError("the nodes do not form trees")
    levels, trees = [np.array(roots)], [np.arange(len(roots))]
    while (is_split := feature[levels[-1]] != LEAF).any():
        levels.append((left[levels[-1][is_split], None] + [0, 1]).reshape(-1))
        trees.append(np.repeat(trees[-1][is_split], 2))
    order = np.argsort(np.concatenate(trees), kind="stable")
    return np.concatenate(levels)[order], np.flatnonzero(order < len(roots))


def _name_link(predictor: dict[str, Any]) -> None:
    """Store what used to be inferred. With many classes, format 1 had a tree for each class in every round."""
    n_classes = len(predictor["target"].get("labels", []))
    if n_classes > 2 and len(predictor["trees"]["values"][0]) == 1:
        predictor.update(link="one_vs_rest", trees_per_round=n_classes)
    else:
        predictor["link"] = "softmax" if n_classes > 2 else "logit" if n_classes else "identity"
