"""Finding the columns that hold a table's items: lists, text with separators, or a column for each position."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from indb.core.errors import UsageError
from indb.data.columns.feature import LeftOut
from indb.data.columns.values import item_text
from indb.data.loading.basket_shape import (
    MAX_LEADING_COLUMNS,
    SAMPLE_ROWS,
    SEPARATORS,
    are_baskets,
    are_numbered,
    are_ordered,
    leading_columns,
    list_separator,
    names_items,
)
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.learners.associations.baskets import is_list
from indb.learners.associations.saved_lists import SavedLists, saved_lists
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MAX_POSITIONS = 1_000
MAX_SAMPLE_CELLS = 200_000
_UNDO = "To make each column's values items of their own, add --by-column."


@dataclass(frozen=True)
class ItemColumns:
    columns: Sequence[Column]
    separator: str | SavedLists | None = None
    """What stands between the items, in a column of texts such as "milk, bread", or the syntax of its lists."""
    notes: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def named_items(
    engine: Engine, relation: Relation, columns: Sequence[Column], keys: Sequence[Column]
) -> ItemColumns:
    """Work out how to read the --item columns. With --basket, a text is one item unless it is a saved list."""
    for column in columns:
        if column in keys:
            raise UsageError(f'"{column.name}" cannot be both the basket and the item.', "Give it one job.")
        if is_list(column) and len(columns) > 1:
            cause = f'"{column.name}" holds lists, so it must be the only --item.'
            raise UsageError(cause, "Drop the others.")
    if len(columns) > 1 or not (columns[0].kind == "text" or columns[0].type.startswith("JSON")):
        return ItemColumns(columns)
    texts = [text for (text,) in _sample(engine, relation, columns)]
    saved = saved_lists(texts)
    # An item's own name may be in brackets.
    if saved and (not keys or any(len(saved.elements(text)) > 1 for text in texts)):
        return ItemColumns(columns, saved, [_split_note(columns[0], saved)])
    if keys:
        return ItemColumns(columns)
    present = (each for each in SEPARATORS.replace(" ", "") if any(each in text for text in texts))
    separator = list_separator(texts) or next(present, None)
    return ItemColumns(columns, separator, [_split_note(columns[0], separator)] if separator else [])


def guessed_items(engine: Engine, relation: Relation, columns: Sequence[Column]) -> ItemColumns | None:
    """Guess which of these columns hold items. Return None if they look like an ordinary table's."""

    def others(chosen: Sequence[Column]) -> list[LeftOut]:
        return [LeftOut(each.name, "holds no items") for each in columns if each not in chosen]

    is_basket_file = relation.reading is not None and relation.reading.format == "baskets"
    if lists := [column for column in columns if is_list(column)]:
        # A list is taken for the basket only if there is at most one other column, which would be a key.
        return ItemColumns(lists) if len(lists) == 1 and (len(columns) <= 2 or is_basket_file) else None
    if not 0 < len(columns) <= MAX_POSITIONS or any(column.kind == "other" for column in columns):
        return None
    sample = [row for row in _sample(engine, relation, columns) if any(row)]
    if chosen := _position_columns(sample, columns):
        note = f"Took {chosen[0].name} to {chosen[-1].name} as the items of a basket, in any order. {_UNDO}"
        return ItemColumns(chosen, None, [note], others(chosen))
    for index, column in enumerate(columns if len(columns) <= 1 + MAX_LEADING_COLUMNS else []):
        separator = _guessed_separator([row[index] for row in sample]) if column.kind == "text" else None
        if separator and (separator != " " or len(columns) <= 2):
            how_split = f"{_split_note(column, separator)} {_UNDO}"
            return ItemColumns([column], separator, [how_split], others([column]))
    return None


def _guessed_separator(texts: Sequence[str]) -> str | SavedLists | None:
    if saved := saved_lists(texts):
        lists = [saved.elements(text) for text in texts]
        return saved if are_baskets(lists, may_repeat=True, may_be_one_size=True) else None
    return list_separator(texts)


def _split_note(column: Column, separator: str | SavedLists) -> str:
    if isinstance(separator, SavedLists):
        return f"Read the text in {column.name} as lists of items."
    return f"Split {column.name} into items at each {separator!r}."


def _sample(engine: Engine, relation: Relation, columns: Sequence[Column]) -> list[list[str]]:
    texts = (q.named(item_text(engine.dialect, each), f"cell{index}") for index, each in enumerate(columns))
    size = min(SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(columns))
    rows = engine.rows(q.select(texts, relation.table, limit=size))
    return [[(text or "").strip() for text in row] for row in rows]


def _position_columns(sample: Sequence[list[str]], columns: Sequence[Column]) -> Sequence[Column]:
    """Return the columns that hold each basket's first item, its second and so on, if there are any."""
    names = [column.name for column in columns]
    numbered = [index for index in range(1, len(names)) if are_numbered(names[index - 1 : index + 1])]
    spans = [slice(leading_columns(sample), len(names))]
    if numbered and numbered[-1] - numbered[0] + 1 == len(numbered):
        spans.append(slice(numbered[0] - 1, numbered[-1] + 1))
    for span in spans:
        chosen = names[span]
        if len(chosen) < 2 or len(names) - len(chosen) > MAX_LEADING_COLUMNS or are_ordered(chosen):
            continue
        rows = [row[span] for row in sample]
        if all(map(names_items, chosen)):  # under such names, an empty cell may come before an item
            rows = [[cell for cell in row if cell] for row in rows]
        if are_baskets(rows, may_be_one_size=are_numbered(chosen)):
            return columns[span]
    return []
