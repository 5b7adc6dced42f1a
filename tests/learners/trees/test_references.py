"""Whole trees against rpart, Weka's J48 and the CHAID package."""

import pytest

from indb.learners.trees.conditions import branch_condition
from tests.lab import reference


def levels(model, node, branch):
    feature = model.features[node.feature]
    condition = branch_condition(node, branch)
    names = {str(level) for code, level in enumerate(feature.levels, 1) if code in condition.codes}
    return names | ({"<NULL>"} if condition.missing else set())


def class_weights(model, node):
    return {
        str(label): share * node.weight
        for label, share in zip(model.target.labels, node.observed, strict=True)
    }


@pytest.mark.parametrize(
    ("name", "options"), [("rpart_credit_g", {"prune_on": "error"}), ("rpart_abalone", {})]
)
def test_classic_cart_grows_rparts_tree(lab, name, options):
    answer = reference(name)
    lab.public_table("t", answer["dataset"])
    model = lab.fit(
        target=answer["target"], cp=0.01, min_split=20, min_leaf=7, shrinkage=0, **options
    ).predictor
    theirs = {node["id"]: node for node in answer["nodes"]}

    def compare(node, number):
        expected = theirs[number]
        assert (node.rows, not node.children) == (expected["n"], expected["leaf"])
        if "mean" in expected:
            assert node.value[0] == pytest.approx(expected["mean"])
        else:
            assert class_weights(model, node) == pytest.approx(expected["counts"])
        if not node.children:
            return
        assert model.features[node.feature].name == expected["column"]
        assert node.gain == pytest.approx(expected["improve"] * expected.get("sse", 1))
        if "threshold" in expected:
            assert node.thresholds == [pytest.approx(expected["threshold"], rel=1e-12)]
            left = 0 if expected["left_if"] == "<" else 1
        else:
            left = 0 if expected["left_levels"][0] in levels(model, node, 0) else 1
            assert set(expected["left_levels"]) <= levels(model, node, left)
            assert set(expected["right_levels"]) <= levels(model, node, 1 - left)
        compare(model.tree[node.children[left]], 2 * number)
        compare(model.tree[node.children[1 - left]], 2 * number + 1)

    compare(model.tree[0], 1)
    assert len(model.tree) == len(theirs)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["j48_car", "j48_vote", "j48_credit_g"])
def test_c45_grows_j48s_tree(lab, name):
    answer = reference(name)
    lab.public_table("t", answer["dataset"])
    model = lab.fit("c45", target=answer["target"]).predictor

    def compare(index, expected, path):
        node = model.tree[index]
        assert class_weights(model, node) == pytest.approx(expected["class_weights"], abs=1e-6), path
        assert model.verdict(index)[0] == expected["prediction"], path
        assert (model.features[node.feature].name if node.children else None) == expected.get("column"), path
        assert node.thresholds == ([expected["threshold"]] if "threshold" in expected else []), path
        for child, theirs in zip(node.children, expected.get("children", []), strict=True):
            compare(child, theirs, [*path, (expected["column"], theirs["branch"])])

    compare(0, answer["tree"], [])
    lab.db.predict("m", "t", into="scored")
    assert (
        lab.value(f'SELECT count(*) FROM scored WHERE prediction = "{answer["target"]}"')
        == answer["training_correct"]
    )


@pytest.mark.parametrize("name", ["chaid_car", "chaid_titanic"])
def test_chaid_makes_the_reference_splits(lab, name):
    answer = reference(name)
    columns = answer["settings"]["nominal_columns"]
    lab.public_table("t", answer["dataset"])
    model = lab.fit(
        "chaid",
        target=answer["target"],
        features=columns,
        categorical=columns,
        no_bonferroni=True,
        max_depth=3,
        min_split=31,
        min_leaf=30,
    ).predictor

    def compare(node, expected):
        assert class_weights(model, node) == pytest.approx(expected["counts"])
        assert (model.features[node.feature].name if node.children else None) == expected.get("column"), (
            expected
        )
        children = [each for each in answer["nodes"] if each["parent"] == expected["id"]]
        assert len(node.children) == len(children), expected
        for theirs in children:
            [branch] = [
                b for b in range(len(children)) if set(map(str, theirs["levels"])) <= levels(model, node, b)
            ]
            compare(model.tree[node.children[branch]], theirs)

    compare(model.tree[0], answer["nodes"][0])
