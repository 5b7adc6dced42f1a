"""Relevance analysis: how much each column says about the target."""

from dataclasses import replace
from typing import Annotated

from msgspec import structs

from indb.core.frames import ColumnLists, columns_of_records
from indb.core.options import Heading, Request
from indb.core.sections import Displayed, Section, counted
from indb.core.sources import DataSource
from indb.data.columns.feature import LeftOut, left_out_line
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.selection import DataOptions, select_data
from indb.derived.options import DerivedOptions, DeriveSettings
from indb.derived.related.opening import open_links, with_links
from indb.derived.related.options import RelatedOptions
from indb.engines.base import Engine
from indb.methods.relevance.ranking import RankedColumn, ranked_columns, ranking_section
from indb.training.arranging import with_similar_texts_together
from indb.training.findings import leak_warnings
from indb.training.learning import prepare

LEFT_OUT_NAMED = 12
RELEVANCE = (
    "Relevance is the share of the target's variation that a column explains alone, less what chance would."
)


class RankRequest(Request, frozen=True, kw_only=True):
    data: Annotated[DataOptions, Heading("Rows and columns")]
    links: Annotated[RelatedOptions, Heading("Related tables")]
    derived: Annotated[DerivedOptions, Heading("Derived columns")]
    source: Annotated[SourceOptions, Heading("Reading a file")]


class Ranked(Displayed):
    table: str
    target: str
    rows: int
    columns: list[RankedColumn]
    """The columns, with the most relevant first."""
    left_out: list[LeftOut]
    notes: list[str]

    def main_table(self) -> ColumnLists:
        return columns_of_records(map(structs.asdict, self.columns))

    def sections(self) -> list[Section]:
        title = f"What each column says about {self.target}, in {counted(self.rows, 'row')} of {self.table}"
        left_out = [left_out_line(self.left_out, LEFT_OUT_NAMED)] if self.left_out else []
        return [ranking_section(title, self.columns), Section(lines=[RELEVANCE, *self.notes, *left_out])]


def rank(engine: Engine, table: DataSource, request: RankRequest) -> Ranked:
    relation = open_source(engine, table, request.source)
    links, data = open_links(engine, relation, request.links, request.data)
    selection = select_data(engine, relation, data, data.task, {}, also_read=links.main_columns)
    selection = with_links(selection, links)
    entity = None if request.data.count else selection.structure.entity
    rows = entity.kept_together(selection.rows) if entity else selection.rows
    if not request.data.count:
        selection = with_similar_texts_together(replace(selection, rows=rows), request.derived)
        rows = selection.rows
    training, left_out, fitted = prepare(
        selection, rows, DeriveSettings("rank", request.derived, links=links)
    )
    columns = ranked_columns(training)
    notes = [*(leak_warnings(training, fitted) if links.keys else []), *selection.notes, *training.notes]
    return Ranked(relation.label, selection.target.name, rows.count, columns, left_out, notes)
