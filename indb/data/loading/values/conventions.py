"""Choosing the decimal mark, the order of dates and the scale of percentages, if a column's values leave it open."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from indb.data.loading.cells import CellGrid
from indb.data.loading.options import SourceOptions
from indb.data.loading.training_file import TrainingFile
from indb.data.loading.values import dates, numbers
from indb.data.loading.values.tally import Family, Parsing, Tally, ValueGroup, rows_of
from indb.data.spellings import quoted
from indb.engines.reading import ColumnReading
from indb.sqlgen import expr as q

_SAME_UNIT = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "R$": "BRL", "zł": "PLN"}
_SAME_UNIT |= {"lbs": "lb"}


class Conventions:
    """A file's conventions. An option decides first, then training if the file agrees, then the other columns."""

    def __init__(
        self,
        grid: CellGrid,
        names: Sequence[str],
        tallies: Sequence[Tally],
        options: SourceOptions,
        training: TrainingFile,
    ) -> None:
        self._grid, self._options, self._trained = grid, options, training.reading
        self._in_training = [training.column(name) for name in names]
        self._tallies = tallies

        def proofs(family: Family, proven: Callable[[list[ValueGroup]], str]) -> dict[int, str]:
            return {
                index: proof
                for index, tally in enumerate(tallies)
                if 2 * rows_of(tally.of(family)) > rows_of(tally.present)
                and (proof := proven(tally.of(family)))
            }

        marks, orders = proofs("number", numbers.proven_mark), proofs("date", dates.proven_order)
        self._marks, self._orders = Counter(marks.values()), set(orders.values())
        self._keeps_marks = all(self._trained_mark(index) == mark for index, mark in marks.items())
        are_kept = (self._trained_order(index) in (None, order) for index, order in orders.items())
        self._keeps_orders = all(are_kept)

    def _trained_mark(self, index: int) -> str | None:
        return self._in_training[index].decimal or self._trained.decimal

    def _trained_order(self, index: int) -> str | None:
        before = self._in_training[index]
        is_alike = before.has_dotted_dates == dates.are_dotted(self._tallies[index].of("date"))
        return (before.date_order if is_alike else None) or self._trained.date_order

    def marks(self, index: int) -> dict[str, str]:
        """Return the decimal marks to assume, if known: under "." for a value like 1.234, and under "," for 1,234."""
        usual, trained = self._grid.decimal, self._trained_mark(index)
        if self._grid.declared:
            return dict.fromkeys(".,", ".")
        if self._options.decimal:
            return dict.fromkeys(".,", self._options.decimal)
        if trained and self._keeps_marks:
            # A file that was saved with another separator may have been saved with another mark.
            separators = {self._trained.separator, self._grid.reading.separator} - {None}
            is_sure = len(separators) < 2 or trained == usual or bool(self._marks)
            return dict.fromkeys(".,", trained) if is_sure else {}
        marks = dict.fromkeys(".,", *self._marks) if len(self._marks) == 1 else {}
        if usual:
            # If the format usually has points, another column's decimal commas only make 1.234 ambiguous.
            marks["."] = "" if set(self._marks) == {","} else usual
        return marks

    def orders(self, index: int) -> list[str]:
        if self._options.date_order:
            return [self._options.date_order]
        if self._keeps_orders and (trained := self._trained_order(index)):
            return [trained]
        return list(self._orders) if len(self._orders) == 1 else []

    @property
    def decimal(self) -> str | None:
        """The file's usual decimal mark, if an option or its values show one."""
        return self._options.decimal or max(self._marks, key=self._marks.__getitem__, default=None)

    def as_in_training(self, index: int, parsing: Parsing) -> Parsing:
        """Rescale numbers as the model learned them: 25% is 25 in text, and 0.25 in a workbook."""
        before, unit = self._in_training[index], parsing.reading.unit
        example = quoted(parsing.accepted[0].example)
        if unit and before.unit and _SAME_UNIT.get(unit, unit) != _SAME_UNIT.get(before.unit, before.unit):
            cause = f'{example}, but the model learned it in "{before.unit}"'
            remedy = "Convert the column, or remove its signs if they mean the same."
            return replace(parsing, doubt=(cause, remedy))
        had_shares = before.is_share and before.unit != "%"
        if unit == "%":
            return _rescale(parsing, 0.01, "25% read as 0.25, as in training") if had_shares else parsing
        if had_shares or self._trained.format in (None, "parquet"):
            return parsing
        if index in self._grid.percent_indexes and not unit:
            return _rescale(parsing, 100.0, "25% read as 25, as in training")
        if before.unit != "%":
            return parsing
        if not before.is_share and parsing.type == "DOUBLE" and 0 < numbers.rough_size(parsing.accepted) <= 1:
            cause = f"{example}, which may be a percentage or a part of 1; in training it had % signs"
            return replace(parsing, doubt=(cause, "Write its values with % signs."))
        return replace(parsing, conversions=[*parsing.conversions, "read as percentages, as in training"])

    def column_reading(self, index: int, parsing: Parsing) -> ColumnReading:
        """Return what a model must remember of this column, to read a later file in the same way."""
        found = parsing.reading
        is_shown_as_percent = index in self._grid.percent_indexes and not found.unit
        is_small = parsing.type == "DOUBLE" and numbers.rough_size(parsing.accepted) < 2
        mark = None if found.decimal == self.decimal else found.decimal
        return structs.replace(found, decimal=mark, is_share=is_shown_as_percent or is_small)


def _rescale(parsing: Parsing, factor: float, conversion: str) -> Parsing:
    # Rounding gives exactly the number that the other spelling would, which matters at a threshold.
    value = q.call("round", q.mul(q.cast(parsing.value, "DOUBLE"), factor), 12 if factor > 1 else 14)
    return replace(parsing, type="DOUBLE", value=value, conversions=[*parsing.conversions, conversion])
