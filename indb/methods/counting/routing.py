"""Moving a work table's rows to their children, in one statement for all the splits of a level.

Each row joins its node's split, and reads its branch from the one long list of a `Routing`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import exp

from indb.core.arrays import Array, Flags, Integers
from indb.data.bins import code_column
from indb.data.columns.feature import MISSING
from indb.engines.base import Engine
from indb.methods.counting.histograms import CodeLayout
from indb.methods.counting.splits import Splits
from indb.sqlgen import expr as q


def move_rows(
    engine: Engine,
    table: exp.Table,
    layout: CodeLayout,
    splits: Splits,
    first_children: Integers,
    sides: Sequence[int],
    shares_rows: Flags,
) -> exp.Table:
    """Move the rows, and return the table that now holds them. `sides` has 1 for training rows, -1 for validation rows.

    `shares_rows` says for each split whether it may meet missing values that go down all its branches.
    """

    def on_each_side(nodes: Mapping[str, Integers], others: Mapping[str, Array]) -> dict[str, Array]:
        side = np.repeat(sides, len(nodes["parent"]))
        columns = {name: np.tile(values, len(sides)) for name, values in {**nodes, **others}.items()}
        columns |= {name: np.where(side > 0, columns[name], -1 - columns[name]) for name in nodes}
        columns["side"] = side
        return {
            name: each.astype(np.int32) if each.dtype.kind == "i" else each for name, each in columns.items()
        }

    features, feature_index = np.unique(splits.feature, return_inverse=True)
    if len(layout.code_counts) <= engine.work.columns_named_anyway:
        features, feature_index = np.arange(len(layout.code_counts)), splits.feature
    routing, families = splits.routing(layout.code_counts), splits.families
    code_columns = [q.column(code_column(feature)) for feature in features.tolist()]
    code = q.switch(q.column("feature_index"), enumerate(code_columns))
    index = q.add(q.column("start"), q.bit_and(q.add(code, q.column("shift")), routing.span - 1))
    branch = engine.dialect.small_lookup(index, routing.branches)
    values = {"node": q.add(q.column("first"), q.mul(q.column("side"), branch))}
    plan: dict[str, Array] = {"feature_index": feature_index, "start": routing.start, "shift": routing.shift}

    if shares_rows.any():
        portion = q.mul(q.column("share"), q.column("portion"))
        plan["portion"] = splits.shares[families.starts]
        values["share"] = q.when(q.eq(code, MISSING), portion, q.column("share"))
        # Each branch but the first gets a copy of the rows with a missing value.
        later = (families.ranks() > 0) & (splits.shares > 0) & families.spread(shares_rows)
        children = families.spread(first_children) + families.ranks()
        nodes = {"parent": families.spread(splits.node), "child": children}
        copies = on_each_side(
            {name: each[later] for name, each in nodes.items()},
            {"feature_index": families.spread(feature_index)[later], "portion": splits.shares[later]},
        )
        changed = {"node": q.column("child"), "share": portion}
        old_columns = engine.columns(table)
        columns = [q.named(changed.get(each.name, q.column(each.name)), each.name) for each in old_columns]
        is_missing = q.all_of([q.any_of(q.eq(each, MISSING) for each in code_columns), q.eq(code, MISSING)])
        if later.any():
            at_parent = q.eq(q.column("node"), q.column("parent"))
            with engine.work.small_table(copies, table) as small:
                query = q.select(columns, table, joins=[q.join(small, "plan", at_parent)], where=is_missing)
                table = engine.work.append(table, query)

    parents = on_each_side({"parent": splits.node, "first": first_children}, plan)
    return engine.work.update_by_key(table, values, "node", parents)
