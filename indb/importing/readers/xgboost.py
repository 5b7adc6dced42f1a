"""Reading the document that XGBoost's `save_model` writes, as JSON or UBJSON.

XGBoost adds in 4-byte floats, so with hundreds of trees or reg:gamma its predictions can differ from indb's by
slightly over 1e-6.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from indb.core.errors import DataError
from indb.importing.foreign import (
    BoostedTrees,
    Coding,
    ForeignModel,
    ForeignTree,
    Input,
    Link,
    class_count_of,
    codes_by_input,
    in_single_precision,
    unsupported,
)
from indb.importing.readers.rounds import chosen_rounds

LINKS: dict[str, Link] = {
    "binary:logistic": "logit", "reg:logistic": "logit", "multi:softprob": "softmax", "multi:softmax": "softmax",
    "reg:squarederror": "identity", "reg:squaredlogerror": "identity", "reg:absoluteerror": "identity",
    "reg:pseudohubererror": "identity", "reg:quantileerror": "identity",
    "count:poisson": "log", "reg:gamma": "log", "reg:tweedie": "log",
}  # fmt: skip


class XgboostModel:
    def __init__(
        self, document: Mapping[str, Any], missing: float = math.nan, stops_early: bool = True
    ) -> None:
        """`missing` is a further value that counts as missing. With `stops_early`, rounds after the best are unused."""
        self._learner, self._missing, self._stops_early = document["learner"], missing, stops_early
        self.column_count = int(self._learner["learner_model_param"]["num_feature"])
        self.column_names: list[str] | None = self._learner.get("feature_names") or None

    def read(self, inputs: Sequence[Input], rounds: int | None) -> ForeignModel:
        booster, objective = self._learner["gradient_booster"], self._learner["objective"]["name"]
        parameters = self._learner["learner_model_param"]
        if booster["name"] not in ("gbtree", "dart"):
            raise unsupported(f'the XGBoost booster "{booster["name"]}"', "It takes gbtree and dart.")
        if objective not in LINKS:
            raise unsupported(f'the XGBoost objective "{objective}"', f"It takes {', '.join(LINKS)}.")
        if int(parameters.get("num_target", 1)) != 1:
            raise unsupported("an XGBoost model with several targets")
        link, margins = LINKS[objective], max(int(parameters["num_class"]), 1)
        stored = booster.get("gbtree", booster)["model"]
        weights = booster.get("weight_drop") or [1.0] * len(stored["trees"])
        by_margin: list[list[ForeignTree]] = [[] for _ in range(margins)]
        for tree, weight, margin in zip(stored["trees"], weights, stored["tree_info"], strict=True):
            by_margin[margin].append(_tree(tree, weight))
        in_parallel = int(stored["gbtree_model_param"].get("num_parallel_tree", 1))
        rounds, notes = self._rounds(rounds, len(by_margin[0]) // in_parallel)
        trees = [tree for each in list(zip(*by_margin, strict=True))[: rounds * in_parallel] for tree in each]
        estimator = BoostedTrees(trees, _base(parameters["base_score"], link, margins), link)
        codes, listings = codes_by_input(trees), stored.get("cats", {}).get("enc") or [{}] * len(inputs)
        inputs = [
            self._as_read(each, listing, codes.get(index))
            for index, (each, listing) in enumerate(zip(inputs, listings, strict=True))
        ]
        classes = class_count_of(link, margins)
        return ForeignModel("xgboost", "XGBoost model", inputs, estimator, classes, notes=notes)

    def _rounds(self, asked: int | None, stored: int) -> tuple[int, list[str]]:
        """Return the number of rounds to use, and a note if the library's two ways to predict disagree about it."""
        best = int(self._learner.get("attributes", {}).get("best_iteration", stored - 1)) + 1
        if asked or best >= stored:
            return chosen_rounds(asked, stored), []
        if self._stops_early:
            used = f"It uses the first {best:,} of its {stored:,} rounds, which early stopping chose"
            return best, [f"{used}. For all of them, as Booster.predict uses, add --rounds {stored}."]
        used = f"It uses all its {stored:,} rounds, as Booster.predict does"
        return stored, [f"{used}. For those that early stopping chose, add --rounds {best}."]

    def _as_read(self, given: Input, listing: Mapping[str, Any], codes: set[int] | None) -> Input:
        coding = given.coding
        if given.is_untouched and listing.get("values"):
            coding = Coding.by_position(_levels(listing, given.column.name))
        elif given.is_untouched and codes is not None:
            coding = Coding.of_codes(codes)
        absent = given.absent
        if not math.isnan(self._missing):
            missing = float(np.float32(self._missing))
            if absent not in (None, (missing, missing)):
                raise unsupported(f"an XGBoost model with missing={self._missing:g} behind a sparse matrix")
            absent = (missing, missing)
        return replace(given, coding=coding, steps=(*given.steps, in_single_precision), absent=absent)


def _levels(listing: Mapping[str, Any], column: str) -> list[Any]:
    if "offsets" not in listing:
        return list(listing["values"])
    # XGBoost counts a level's characters but stores its bytes, and so cuts off the list's end.
    if not all(0 <= byte < 128 for byte in listing["values"]):
        raise DataError(
            f'XGBoost does not store the levels of "{column}" whole, because they are not all ASCII.',
            f"List them in the order of training, as --levels {column}=first,second.",
        )
    text = bytes(listing["values"]).decode()
    return [text[start:end] for start, end in pairwise(listing["offsets"])]


def _base(text: str, link: Link, margins: int) -> list[float]:
    """Return each margin's base. It is stored as a prediction, except with a softmax."""
    scores = np.broadcast_to(np.array(json.loads(text), dtype=np.float32).astype(float), margins).tolist()
    if link == "logit":
        return [math.log(each / (1 - each)) for each in scores]
    return [math.log(each) for each in scores] if link == "log" else list(scores)


def _tree(tree: Mapping[str, Any], weight: float) -> ForeignTree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise unsupported('an XGBoost model with multi_strategy="multi_output_tree"')
    conditions = np.array(tree["split_conditions"], dtype=np.float32)  # thresholds, and the values of leaves
    left, right = np.array(tree["left_children"], dtype=int), np.array(tree["right_children"], dtype=int)
    missing_left, left_codes = np.array(tree["default_left"], dtype=bool), {}
    sets = (tree.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*sets, strict=True):
        # XGBoost sends the codes in the set to the right.
        left[node], right[node], missing_left[node] = right[node], left[node], not missing_left[node]
        left_codes[node] = frozenset(tree["categories"][start : start + size])
    return ForeignTree(
        left=left,
        right=right,
        input_index=np.array(tree["split_indices"], dtype=int),
        threshold=np.nextafter(conditions.astype(float), -np.inf),  # its threshold itself goes right
        missing_left=missing_left,
        values=conditions.astype(float)[:, None] * weight,
        cover=np.array(tree["sum_hessian"], dtype=float),
        gain=np.array(tree["loss_changes"], dtype=float),
        left_codes=left_codes,
    )
