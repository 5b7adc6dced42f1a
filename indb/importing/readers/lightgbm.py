"""Reading the text that LightGBM's `save_model` writes."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from indb.core.arrays import Array
from indb.core.errors import DataError, listed
from indb.importing.foreign import (
    NO_CHILD,
    BoostedTrees,
    Coding,
    ForeignModel,
    ForeignTree,
    Input,
    Link,
    class_count_of,
    codes_by_input,
    codes_in_bits,
    unsupported,
)
from indb.importing.readers.rounds import chosen_rounds

LINKS: dict[str, Link] = {
    "binary": "logit", "cross_entropy": "logit", "multiclass": "softmax",
    "regression": "identity", "regression_l1": "identity", "huber": "identity", "fair": "identity",
    "quantile": "identity", "mape": "identity", "poisson": "log", "gamma": "log", "tweedie": "log",
}  # fmt: skip
ZERO = float(np.float32(1e-35))
"""LightGBM takes a number up to this size for 0."""
# A split's decision_type has two flags, and then two bits that say what counts as missing.
IS_CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_IS_MISSING, ZERO_IS_MISSING, NAN_IS_MISSING = range(3)


def is_model(content: bytes) -> bool:
    return bool(re.match(rb"tree\r?\nversion=", content))


def _fields(block: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in block.split("\n"))}


class LightgbmModel:
    def __init__(self, text: str) -> None:
        trees, is_whole, self._footer = text.replace("\r\n", "\n").partition("\nend of trees")
        if not is_whole:
            raise ValueError("it ends too early")
        self._header, *self._trees = map(_fields, re.split(r"\nTree=\d+\n", trees))
        names = self._header["feature_names"].split(" ")
        self.column_count = len(names)
        self.column_names = None if names == [f"Column_{index}" for index in range(len(names))] else names

    def read(self, inputs: Sequence[Input], rounds: int | None) -> ForeignModel:
        header = self._header
        if header["version"] not in ("v3", "v4"):
            raise unsupported(
                f"LightGBM's format {header['version']}", "Save the model with LightGBM 3 or 4."
            )
        link, scale = self._objective()
        margins = int(header["num_tree_per_iteration"])
        rounds = chosen_rounds(rounds, len(self._trees) // margins)
        scale /= rounds if "average_output" in header else 1
        blocks = self._trees[: rounds * margins]
        trees = [_tree(block, scale) for block in blocks]
        inputs = self._with_codings(inputs, codes_by_input(trees))
        zero_is_missing = _inputs_where_zero_is_missing(blocks)
        inputs = [
            replace(
                each, steps=(*each.steps, _tiny_as_zero), absent=(0, 0) if index in zero_is_missing else None
            )
            for index, each in enumerate(inputs)
        ]
        estimator = BoostedTrees(trees, [0.0] * margins, link)
        return ForeignModel("lightgbm", "LightGBM model", inputs, estimator, class_count_of(link, margins))

    def _objective(self) -> tuple[Link, float]:
        """Return the link, and the factor by which it multiplies a margin."""
        name, *settings = self._header.get("objective", "custom").split(" ")
        if name not in LINKS:
            raise unsupported(f'the LightGBM objective "{name}"', f"It takes {', '.join(LINKS)}.")
        if "sqrt" in settings:
            raise unsupported("a LightGBM model with reg_sqrt")
        slopes = [float(each.removeprefix("sigmoid:")) for each in settings if each.startswith("sigmoid:")]
        return LINKS[name], slopes[0] if slopes else 1.0

    def _with_codings(self, inputs: Sequence[Input], split_codes: Mapping[int, set[int]]) -> list[Input]:
        codes = {index: set(each) for index, each in split_codes.items()}
        for index, known in enumerate(self._header["feature_infos"].split(" ")):
            if known != "none" and not known.startswith("["):  # a number has a range, as [0:3]
                codes.setdefault(index, set()).update(
                    code for code in map(int, known.split(":")) if code >= 0
                )
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", self._footer, re.MULTILINE)
        categorical = {*codes, *(map(int, declared[1].split(",")) if declared else ())}
        codings = {index: Coding.of_codes(each) for index, each in codes.items()}
        codings |= self._pandas_codings(inputs, categorical)
        return [
            replace(each, coding=codings.get(index)) if each.is_untouched else each
            for index, each in enumerate(inputs)
        ]

    def _pandas_codings(self, inputs: Sequence[Input], categorical: set[int]) -> dict[int, Coding]:
        """Match pandas' categories to inputs. The file lists their levels in order, but does not name their columns."""
        found = re.search(r"^pandas_categorical:(.*)", self._footer, re.MULTILINE)
        listings: list[list[Any]] = (json.loads(found[1]) if found else None) or []
        open_inputs = {index for index, each in enumerate(inputs) if each.is_untouched}
        given = {index for index, each in enumerate(inputs) if each.coding and not each.steps}
        texts = {index for index in open_inputs if inputs[index].column.kind == "text"}
        for indexes in (given | texts | (categorical & open_inputs), given | texts, given | categorical):
            if len(indexes) == len(listings):
                return dict(zip(sorted(indexes), map(Coding.by_position, listings), strict=True))
        if not listings:
            return {}
        firsts = listed(f"({', '.join(map(str, each[:3]))}{', …' * (len(each) > 3)})" for each in listings)
        raise DataError(
            f"The model lists the levels of pandas categories, but not their columns: {firsts}.",
            "Make those columns, and no others, text in a view, or give the levels of each with --levels.",
        )


def _tiny_as_zero(values: Array) -> Array:
    return np.where(np.abs(values) <= ZERO, 0.0, values)


def _numbers(block: Mapping[str, str], name: str, kind: type = float) -> Array:
    return np.array(block.get(name, "").split(), dtype=kind)


def _inputs_where_zero_is_missing(blocks: Sequence[Mapping[str, str]]) -> set[int]:
    by_missing: list[set[int]] = [set(), set(), set()]
    for block in blocks:
        for index, decision in zip(
            *(_numbers(block, n, int) for n in ("split_feature", "decision_type")), strict=True
        ):
            if not decision & IS_CATEGORICAL:
                by_missing[decision >> 2].add(int(index))
    if by_missing[ZERO_IS_MISSING] & by_missing[NAN_IS_MISSING]:
        raise unsupported("a LightGBM model in which only some trees have zero_as_missing")
    return by_missing[ZERO_IS_MISSING]


def _tree(block: Mapping[str, str], scale: float) -> ForeignTree:
    """Read a tree. LightGBM numbers its splits and its leaves apart, and here the leaves follow the splits."""
    if block.get("is_linear", "0") != "0":
        raise unsupported("a LightGBM model with linear_tree")
    values, decision = _numbers(block, "leaf_value") * scale, _numbers(block, "decision_type", int)
    threshold, splits, leaves = _numbers(block, "threshold"), len(decision), len(values)

    def then_leaves(of_splits: Array, filler: float = 0) -> Array:
        return np.concatenate([of_splits.reshape(splits), np.full(leaves, filler, of_splits.dtype)])

    def children(name: str) -> Array:
        child = _numbers(block, name, int)
        return then_leaves(np.where(child < 0, splits + ~child, child), NO_CHILD)

    is_categorical = decision & IS_CATEGORICAL > 0
    missing_left = np.where(decision >> 2 == NOTHING_IS_MISSING, threshold >= 0, decision & DEFAULT_LEFT > 0)
    starts, words = _numbers(block, "cat_boundaries", int), _numbers(block, "cat_threshold", int)
    counts = _numbers(block, "leaf_count") if splits else np.ones(1)
    return ForeignTree(
        left=children("left_child"),
        right=children("right_child"),
        input_index=then_leaves(_numbers(block, "split_feature", int)),
        threshold=then_leaves(threshold),
        missing_left=then_leaves(missing_left & ~is_categorical),
        values=np.concatenate([np.zeros(splits), values])[:, None],
        cover=np.concatenate([np.zeros(splits), counts]),
        gain=then_leaves(_numbers(block, "split_gain")),
        left_codes={
            node: codes_in_bits(words[starts[int(threshold[node])] : starts[int(threshold[node]) + 1]])
            for node in np.flatnonzero(is_categorical).tolist()
        },
    )
