"""Protected columns: they are kept out of the model, which is then measured in each of their segments."""

from collections.abc import Collection, Sequence
from typing import Annotated

from msgspec import Struct

from indb.core.errors import UsageError
from indb.core.options import Help
from indb.core.sections import Cell, Section, Verbatim
from indb.data.profiling.selection import Selection, named_columns
from indb.data.segmentation import segmentation_of
from indb.evaluation.segments.plan import SegmentPlan, favourable_label
from indb.methods.relevance.stand_ins import StandIn
from indb.model.predictor import BasePredictor
from indb.sqlgen.kinds import Column, Level

PROTECTED = "protected"
"""The reason that a protected column is left out."""
FavourableOption = Annotated[
    Level | None, Help("The prediction that is good for a row; by default any but the positive class.")
]


class Protection(Struct):
    """What a model remembers of its protected columns."""

    columns: list[str]
    plan: SegmentPlan | None
    """The segments of its test rows. None if it was recalibrated on rows without these columns."""
    stand_ins: list[StandIn]

    def sections(self, predictor: BasePredictor) -> list[Section]:
        used = {each.name for each in predictor.needs()}
        sections = []
        for name in self.columns:
            rows: list[list[Cell]] = [
                [each.feature, Verbatim(f"{each.strength:.2f}"), "yes" if each.feature in used else "no"]
                for each in self.stand_ins
                if each.protected == name
            ]
            line = (
                f"The model does not read {name}, but these columns reveal much about it. A strength of 1 reveals all."
                if rows
                else f"The model does not read {name}, and no single feature reveals much about it. Several together may."
            )
            header = ["column", "strength", "used by the model"] if rows else []
            sections.append(Section(f"Stand-ins for {name}", [line], header, rows))
        return sections


def check_unused(protected: Sequence[Column], jobs: dict[str, Collection[Column | None]]) -> None:
    """Refuse a protected column that has one of the `jobs` through which it would reach the predictions."""
    for column in protected:
        for job, columns in jobs.items():
            if column in columns:
                raise UsageError(f'"{column.name}" cannot be both protected and {job}.', "Give it one job.")


def segment_plan(
    selection: Selection, protected: Sequence[Column], categorical: Sequence[str], favourable: Level | None
) -> SegmentPlan | None:
    if not protected:
        return None
    rows, categories = selection.rows, named_columns(selection.relation, categorical)
    segmentations = [segmentation_of(rows, each, each in categories) for each in protected]
    return SegmentPlan(segmentations, favourable_label(selection.target, favourable), rows.is_grouped)
