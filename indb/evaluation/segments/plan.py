"""What to measure by segment, and the columns that scored rows carry for it."""

from msgspec import Struct
from sqlglot import exp

from indb.core.errors import UsageError
from indb.data.columns.target import Target
from indb.data.rows.rows import Rows
from indb.data.segmentation import Segmentation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Level

CARRIED_PREFIX = f"{HELPER_PREFIX}segment_"
UNIT = q.column(f"{CARRIED_PREFIX}unit")


def code_column(index: int) -> exp.Column:
    return q.column(f"{CARRIED_PREFIX}code_{index + 1}")


class SegmentPlan(Struct):
    segmentations: list[Segmentation]
    favourable: Level | None = None
    """The prediction that is good for a row. If None, that is any but the positive class."""
    has_units: bool = False
    """Whether some rows belong together, as those of one customer do, and so are not independent evidence."""

    @property
    def carried_names(self) -> list[str]:
        codes = [code_column(index).name for index in range(len(self.segmentations))]
        return [*codes, UNIT.name] if self.has_units else codes

    def carried(self, rows: Rows) -> list[exp.Alias]:
        """Return the columns to keep when these rows are scored."""
        values = [*(each.code(rows.dialect) for each in self.segmentations), rows.unit]
        return list(map(q.named, values, self.carried_names))


def favourable_label(target: Target, given: Level | None) -> Level | None:
    """Return the class that --favourable names, as the target spells it."""
    if given is not None and not target.classes:
        raise UsageError(f"--favourable names a class, and {target.name} is a number.", "Drop it.")
    return None if given is None else target.labels[target.index_of(given)]
