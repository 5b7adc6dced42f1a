"""Finding the items that go together, and storing the itemsets and rules as a model."""

from typing import Annotated

from indb.catalog.model import Model
from indb.catalog.store import Run
from indb.commands.shared.storing import ModelDraft
from indb.commands.shared.unsupervised import UnsupervisedRequest
from indb.core.errors import UsageError
from indb.core.options import Heading, Option
from indb.core.sources import DataSource
from indb.data.columns.feature import LeftOut
from indb.data.loading.sources import open_source
from indb.data.profiling.selection import named_columns, optional_columns, select_without_target
from indb.data.rows.opening import open_rows
from indb.derived.options import DeriveSettings
from indb.derived.related.options import RelatedOptions
from indb.engines.base import MAX_MEMORY_BYTES, Engine
from indb.engines.relation import Relation
from indb.learners.associations.baskets import (
    Baskets,
    baskets_of_columns,
    baskets_of_items,
    check_basket_count,
    is_list,
)
from indb.learners.associations.layout import guessed_items, named_items
from indb.learners.associations.mining import mine
from indb.learners.associations.options import AssociationOptions, BasketOptions
from indb.training.learning import prepare_without_target

COLUMN_OPTIONS = ("features", "exclude", "categorical", "key", "bins", "by_column")


class AssociateRequest(UnsupervisedRequest, frozen=True, kw_only=True):
    baskets: Annotated[BasketOptions, Heading("Baskets and items")]
    mining: Annotated[AssociationOptions, Heading("Itemsets and rules")]

    @classmethod
    def options(cls) -> list[Option]:
        naming = "The model's name; by default <table>_associations."
        inherited = super().options()
        own = (each._replace(description=naming) if each.name == "name" else each for each in inherited)
        unused = ("weight", "ordinal", *RelatedOptions.__struct_fields__)
        return [each for each in own if each.name not in unused]

    def __post_init__(self) -> None:
        if self.baskets.item is not None:
            problem = "applies where the items are the values of columns"
            self.refuse(COLUMN_OPTIONS, problem, "Drop it, or --item.")
        elif self.baskets.basket:
            raise UsageError("--basket needs --item.", "Name the column that holds the items.")
        if self.baskets.basket:
            problem = "does not apply with --basket, where an item counts once in a basket"
            self.refuse(["count"], problem, "Drop it.")
        if self.mining.redundant:
            self.refuse(["significance"], "leaves rules out, and --redundant keeps them all", "Drop one.")
            problem = "says which rules are redundant, and --redundant keeps them all"
            self.refuse(["improvement"], problem, "Drop one.")


def associate(engine: Engine, table: DataSource, request: AssociateRequest) -> Model:
    run, relation = Run("fit"), open_source(engine, table, request.source)
    draft = ModelDraft(engine, run, relation, request, "eclat", noun="associations")
    draft.check_name()
    with engine.within_memory(MAX_MEMORY_BYTES), engine.scratch():
        baskets, row_count, left_out, notes = _open_baskets(engine, relation, request)
        predictor, findings = mine(engine, baskets, request.mining)
    model = draft.model(
        predictor=predictor,
        trained_rows=row_count - sum(baskets.skipped.values()),
        skipped_rows=baskets.skipped,
        left_out=left_out,
        notes=notes + baskets.notes + findings,
    )
    return draft.save(model, model.trained_rows)


def _open_baskets(
    engine: Engine, relation: Relation, request: AssociateRequest
) -> tuple[Baskets, int, list[LeftOut], list[str]]:
    """Return the baskets, the number of rows, the columns that were left out, and notes for the user."""
    options, data = request.baskets, request.data
    [count], keys = optional_columns(relation, data.count), named_columns(relation, options.basket)
    lists = [column for column in relation.columns if is_list(column)]
    if options.item:
        items = named_items(engine, relation, named_columns(relation, [options.item]), keys)
    elif options.by_column or {"features", "categorical", "bins"} & request.given.keys():
        items = None
    else:
        ignored = [*named_columns(relation, data.exclude), *optional_columns(relation, data.key), count]
        items = guessed_items(engine, relation, [each for each in relation.columns if each not in ignored])
    if items:
        rows = open_rows(engine, relation, [*keys, *items.columns], data.where, count)
        baskets = baskets_of_items(rows, keys, items.columns, items.separator)
        return baskets, rows.count, items.left_out, [*relation.notes, *items.notes]

    selection = select_without_target(engine, relation, data)
    check_basket_count(selection.rows.count)
    training, left_out, _ = prepare_without_target(selection, DeriveSettings("associate"))
    notes = [*selection.notes, *(f"To mine the lists in {each.name}, give it as --item." for each in lists)]
    if len(relation.columns) == 2:
        notes.append(
            "Each row was taken as a basket. If it is one item of a basket, give --basket and --item."
        )
    of_columns = baskets_of_columns(training, options.bins, options.by_column)
    return of_columns, selection.rows.count, left_out, notes
