"""A toy kind of derived column: how far the length of a note, or else the first column, lies from its mean."""

from indb.core.sections import Section
from indb.data.profiling.selection import Candidate
from indb.derived.step import FittedDerivation
from indb.model.derivation import Derivation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import column_of_type


def size_of(feature, dialect):
    if feature.is_category:
        return q.cast(q.call("LENGTH", dialect.text(q.column(feature.name))), "DOUBLE")
    return feature.number(dialect)


class Hinges(Derivation, kw_only=True):
    mean: float

    def values(self, steps, indexes):
        [gap] = steps.add([q.sub(size_of(self.inputs[0], steps.dialect), self.mean)])
        sides = [q.when(q.lt(gap, 0.0), 0.0, gap), q.when(q.gt(gap, 0.0), 0.0, gap)]
        return [sides[index] for index in indexes]

    def source_name(self, index):
        return self.inputs[0].name

    def describe(self, brief):
        return [Section(lines=[f"The hinge is at {self.mean:.0f}."])]


def first_column(selection, settings):
    columns = [selection.relation.find("note"), *(each.column for each in selection.candidates)]
    return [each for each in columns if each and each.kind in ("real", "text")][:1]


def fit_hinges(given):
    rows, source = given.training.rows, given.input_feature(given.columns[0])
    [(mean,)] = rows.engine.rows(rows.select([q.call("AVG", size_of(source, rows.dialect))]))
    # These names are longer than PostgreSQL allows, and differ only at the end.
    names = [
        f'the amount by which the size of "{source.name}" differs from the mean of the training rows, {side}'
        for side in ("above", "below")
    ]
    hinges = Hinges(kind="hinges", inputs=[source], names=names, mean=float(f"{mean or 0:.6g}"))
    return [
        FittedDerivation(hinges, [Candidate(column_of_type(name, "DOUBLE")) for name in names], "as a toy")
    ]
