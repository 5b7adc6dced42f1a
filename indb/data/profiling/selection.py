"""Selecting the rows and columns that a model may learn from, given a table and the user's options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from indb.core.errors import DataError, UsageError, listed
from indb.core.options import Help, Options
from indb.data.columns.feature import LeftOut, derived_sql_name
from indb.data.columns.levels import level_text, shortened
from indb.data.columns.moments import in_utc
from indb.data.columns.target import Target, TaskName
from indb.data.profiling.numerals import find_numerals, numeral_notes
from indb.data.profiling.target_choice import describe_target, guess_target, level_counts, target_notes
from indb.data.rows.naming import name_hint
from indb.data.rows.opening import open_identified_rows, usable_rows
from indb.data.rows.repeats import with_copies_counted, with_copies_together
from indb.data.rows.rows import Rows
from indb.data.rows.structure import IS_KEY, NAMED_KEY, RowStructure, survey_rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, Level

MAX_FEATURES = 5_000
_UNDO = "To learn from such a column, name it in --categorical or --numeric."


class DataOptions(Options, frozen=True, kw_only=True):
    target: Annotated[str | None, Help("The column to predict.")] = None
    task: Annotated[TaskName | None, Help("Chosen from the target's values unless given.")] = None
    positive: Annotated[
        Level | None, Help("The class of interest; by default 1, true or yes, else the rarest.")
    ] = None
    features: Annotated[list[str], Help("Use only these columns, with commas between.")] = []
    exclude: Annotated[list[str], Help("Leave these columns out.")] = []
    categorical: Annotated[list[str], Help("Treat these columns as categories.")] = []
    numeric: Annotated[list[str], Help("Treat these columns as numbers, even if named like codes.")] = []
    ordinal: Annotated[
        list[str],
        Help(
            "A category's order, as income=low,medium,high, or just the name of an ENUM column. May be repeated."
        ),
    ] = []
    key: Annotated[str | None, Help("The column that identifies a row.")] = None
    weight: Annotated[str | None, Help("A column of the rows' relative importance.")] = None
    count: Annotated[str | None, Help("A column that says how many rows each row stands for.")] = None
    where: Annotated[str | None, Help("Use only rows that meet this SQL condition.")] = None
    seed: Annotated[int, Help("Fixes every random choice.")] = 0


@dataclass(frozen=True)
class Candidate:
    """A column that may become a feature."""

    column: Column
    insisted: bool = False
    """Whether the user named it, in which case it stays even if it looks like a key or free text."""
    categorical: bool = False
    order: tuple[str, ...] = ()
    null_codes: tuple[str, ...] = ()
    cyclic: bool = False
    """Whether `order` is a cycle, as that of weekdays is, and so does not rank the levels."""
    derived_name: str | None = None
    """For a derived column, the name that users see."""
    log_odds_of: int | None = None
    allowed_notes: frozenset[Level] | None = None
    """For a part of the rows, the levels of the whole. A note that was pooled there stays pooled."""
    numeric: bool = False
    """Whether an option needs it as a number, whatever its name suggests."""

    @property
    def may_be_code(self) -> bool:
        """Whether it would be read as a number, although nobody has said that it is one."""
        return self.column.kind in (*NUMERIC, "numeral") and not (self.categorical or self.numeric)

    def as_category(self, relation: Relation) -> "Candidate":
        """Return it as a category of the values as they are stored, even if they are text that spells numbers."""
        return replace(self, column=relation.column(self.column.name), categorical=True)

    def derived_as(self, name: str) -> "Candidate":
        column = replace(self.column, name=derived_sql_name(name))
        return replace(self, column=column, insisted=True, derived_name=name)


@dataclass(frozen=True)
class BaseSelection:
    relation: Relation
    rows: Rows
    target: Target | None
    candidates: list[Candidate]
    left_out: list[LeftOut]
    structure: RowStructure
    skipped: dict[str, int]
    """How many rows cannot be used, for each reason."""
    notes: list[str]
    """Sentences for the summary, such as what reading a file changed, and which text is read as numbers."""
    dropped_identifiers: Sequence[Column] = ()
    """The columns that would be candidates, had they not been taken for identifiers."""

    @property
    def key(self) -> Column | None:
        return self.structure.key


@dataclass(frozen=True)
class Selection(BaseSelection):
    target: Target
    warnings: Sequence[str] = ()
    """The warnings that the summary prints first."""


def split_names(relation: Relation, names: Sequence[str]) -> list[str]:
    """Return single names. One entry may hold several, with commas between."""
    parts = (part for name in names for part in ([name] if relation.find(name) else name.split(",")))
    return [part if relation.find(part) else part.strip() for part in parts]


def named_columns(relation: Relation, names: Sequence[str]) -> list[Column]:
    return [relation.column(name) for name in split_names(relation, names)]


def optional_columns(relation: Relation, *names: str | None) -> list[Column | None]:
    return [relation.column(name) if name else None for name in names]


def select_data(
    engine: Engine,
    relation: Relation,
    options: DataOptions,
    task: TaskName | None,
    reserved: dict[str, str],
    wants_classes: bool = False,
    also_read: Sequence[Column] = (),
    group: Column | None = None,
    not_codes: Sequence[str] = (),
) -> Selection:
    """Select the target, the usable rows and the candidate columns.

    `reserved` maps columns that cannot be features to their jobs. `group` is the column that identifies entities.
    `not_codes` names columns that the algorithm needs as numbers, whatever their names suggest.
    """
    if not engine.rows(q.select([1], relation.table, limit=1)):
        raise DataError(f"{relation.label} has no rows.", "Choose a table with data.")
    named = relation.column(options.target) if options.target else guess_target(engine, relation)
    task = task or ("classification" if named.is_nominal and named.kind != "text" else None)
    selection, target = _select_rows_and_columns(
        engine, relation, options, reserved, named, task, also_read, group, not_codes
    )
    assert target is not None
    described = describe_target(selection.rows, target, task, options.positive, wants_classes)
    notes = selection.notes + target_notes(described, task)
    return Selection(**vars(replace(selection, target=described, notes=notes)))


def select_without_target(
    engine: Engine, relation: Relation, options: DataOptions, also_read: Sequence[Column] = ()
) -> BaseSelection:
    """Select the usable rows and the candidate columns for a command without a target.

    An entity's rows count as one case in tests of significance, and so do copies of a row.
    """
    selection = _select_rows_and_columns(engine, relation, options, {}, None, None, also_read)[0]
    features = [each.column for each in selection.candidates]
    if options.count:  # its repeats are separate cases only where such cases could be equal by chance
        rows = with_copies_together(selection.rows, features, None)
        note = "The rows are too distinctive to be equal by chance, so tests take each once, whatever its --count."
        return (
            replace(selection, rows=rows, notes=[*selection.notes, note])
            if rows.design_effect > 1
            else selection
        )
    if entity := selection.structure.entity:
        return replace(selection, rows=entity.kept_together(selection.rows))
    if selection.key:  # rows with different keys are different cases, however alike they are
        return selection
    rows = with_copies_counted(selection.rows, features)
    if rows.design_effect == 1:
        return selection
    note = (
        f"{1 - 1 / rows.design_effect:.0%} of the rows are copies of others, and are not taken as further evidence. "
        "If they are separate cases, give them a --key."
    )
    return replace(selection, rows=rows, notes=[*selection.notes, note])


def _select_rows_and_columns(
    engine: Engine,
    relation: Relation,
    options: DataOptions,
    reserved: dict[str, str],
    target: Column | None,
    task: TaskName | None,
    also_read: Sequence[Column] = (),
    group: Column | None = None,
    not_codes: Sequence[str] = (),
) -> tuple[BaseSelection, Column | None]:
    """Return a selection that has no target yet, and the target's column as it will be read."""
    key, weight, count = optional_columns(relation, options.key, options.weight, options.count)
    jobs = {relation.column(name): job for name, job in reserved.items()}
    if count and count in (key, weight, *jobs, *also_read):
        raise UsageError(f'"{count.name}" cannot be the count and have another job too.', "Give it one job.")
    named = ((key, NAMED_KEY), (weight, "the row weight"), (count, "the count"))
    jobs |= {column: job for column, job in named if column}
    candidates, left_out = _choose_candidates(relation, options, target, jobs)

    read = [*filter(None, [target]), *jobs, *(candidate.column for candidate in candidates), *also_read]
    needed = dict.fromkeys(read)
    rows = open_identified_rows(
        engine, relation, list(needed), options.where, count, key, options.seed, target
    )

    may_be_numbers = [each.column for each in candidates if not (each.categorical or each.column.is_nominal)]
    if target and task != "classification" and not (target.is_nominal and task is None):
        may_be_numbers.insert(0, target)
    numerals = find_numerals(rows, may_be_numbers)
    own = numerals.get(target.name) if target else None
    if own and (own.noun == "date" or (task is None and not own.has_many_values)):
        del numerals[own.column.name]  # its classes stay as they are written
    as_read = {name: numeral.column for name, numeral in numerals.items()}
    target = target and as_read.get(target.name, target)
    null_codes = tuple(relation.reading.null) if relation.reading else ()
    candidates = [
        replace(each, column=as_read.get(each.column.name, each.column), null_codes=null_codes)
        for each in candidates
    ]
    candidates = _with_numbers_marked(relation, candidates, options.numeric, not_codes)

    rows, skipped = usable_rows(rows, target, weight)
    for candidate in candidates:
        _check_order(rows, candidate)
    # What the user calls a category is no identifier, and nor is a column with another job.
    insisted = {each.column for each in candidates if each.categorical and each.insisted}
    exempt = insisted | {as_read.get(c.name, c) for c in jobs}
    held, target_name = set(rows.columns), target.name if target else None
    surveyed = [as_read.get(c.name, c) for c in relation.columns if c in held and c.name != target_name]
    structure = survey_rows(rows, surveyed, target, key, group, exempt)
    structure = replace(structure, key=structure.key and relation.column(structure.key.name))
    kept, left_out, guesses = _without_identifiers(structure, candidates, left_out)
    dropped = [
        each.column for each in candidates if each.column.name in structure.identifiers and not each.insisted
    ]
    codes = [each.column.name for each in kept if _is_code(each, structure)]
    kept = [each.as_category(relation) if each.column.name in codes else each for each in kept]
    numerals = {name: each for name, each in numerals.items() if name not in codes}
    notes = [*relation.notes, *numeral_notes(numerals), *guesses, *_code_notes(codes, also_read)]
    return BaseSelection(relation, rows, None, kept, left_out, structure, skipped, notes, dropped), target


def _with_numbers_marked(
    relation: Relation, candidates: list[Candidate], given: Sequence[str], needed: Sequence[str]
) -> list[Candidate]:
    """Mark the columns that --numeric names, and those that the algorithm needs as numbers, which it checks itself."""
    names = {each.name for each in named_columns(relation, given)}
    for column in (each.column for each in candidates if each.column.name in names):
        if column.kind not in (*NUMERIC, "numeral"):
            raise DataError(f'"{column.name}" does not hold numbers.', "Take it out of --numeric.")
    names |= {column.name for column in map(relation.find, needed) if column}
    return [replace(each, numeric=True) if each.column.name in names else each for each in candidates]


def _is_code(candidate: Candidate, structure: RowStructure) -> bool:
    """Whether a column's numbers are labels, as those of store_id are. With two values it makes no difference."""
    name = candidate.column.name
    if not candidate.may_be_code or name in structure.identifiers:
        return False
    return name_hint(name).says_code and structure.whole_values.get(name, 0) > 2


def _code_notes(codes: Sequence[str], also_read: Sequence[Column]) -> list[str]:
    """Name the codes, except those with another job, such as a link's key, which may yet be left out."""
    names = [name for name in codes if all(name != each.name for each in also_read)]
    undo = "If such a column holds amounts or ranks, name it in --numeric."
    return [f"Taken for the codes of a category: {listed(names)}. {undo}"] if names else []


def _without_identifiers(
    structure: RowStructure, candidates: list[Candidate], left_out: list[LeftOut]
) -> tuple[list[Candidate], list[LeftOut], list[str]]:
    """Leave out identifiers. Return the remaining candidates, all left-out columns, and a note on any guesses."""
    reasons = structure.identifiers
    dropped = [each.column.name for each in candidates if each.column.name in reasons and not each.insisted]
    # `predict --append` finds the key by its reason, so one that the user left out is still recorded as a key.
    left_out = [LeftOut(each.name, reasons.get(each.name, each.reason)) for each in left_out]
    left_out += [LeftOut(name, reasons[name]) for name in dropped]
    guessed = [name for name in dropped if reasons[name] != IS_KEY or not name_hint(name).says_key]
    notes = [f"Taken for {'identifiers' if guessed[1:] else 'an identifier'}: {listed(guessed)}. {_UNDO}"]
    kept = [each for each in candidates if each.column.name not in dropped]
    return kept, left_out, notes if guessed else []


def _choose_candidates(
    relation: Relation, options: DataOptions, target: Column | None, jobs: dict[Column, str]
) -> tuple[list[Candidate], list[LeftOut]]:
    wanted = set(named_columns(relation, options.features))
    excluded = set(named_columns(relation, options.exclude))
    categorical = set(named_columns(relation, options.categorical))
    orders = dict(order for text in options.ordinal for order in _parse_ordinal(relation, text))
    numeric = set(named_columns(relation, options.numeric))
    for both in numeric & {*categorical, *orders}:
        raise UsageError(f'"{both.name}" cannot be both a number and a category.', "Choose one.")
    for column, job in [(target, "the target"), *jobs.items()]:
        if column and (column in wanted or (column == target and job != "the target")):
            other = "a feature" if column in wanted else "the target"
            raise UsageError(f'"{column.name}" cannot be both {job} and {other}.', "Give it one job.")

    candidates, left_out, insisted = [], [], wanted | numeric
    for column in relation.columns:
        if column == target:
            continue
        if column in jobs:
            left_out.append(LeftOut(column.name, jobs[column]))
        elif column in excluded or (wanted and column not in wanted):
            left_out.append(LeftOut(column.name, "excluded" if column in excluded else "not in --features"))
        elif column.kind == "other":
            left_out.append(LeftOut(column.name, f"type {column.type} is not supported"))
        else:
            is_named = column in categorical or column in orders
            is_category = is_named or (column.is_nominal and column.kind != "text" and column not in numeric)
            order = orders.get(column, ())
            candidates.append(Candidate(column, is_named or column in insisted, is_category, order))
    if len(candidates) > MAX_FEATURES:
        raise DataError(
            f"{relation.label} has {len(candidates):,} columns to learn from; the limit is {MAX_FEATURES:,}.",
            "Choose among them with --features or --exclude.",
        )
    return candidates, left_out


def _parse_ordinal(relation: Relation, text: str) -> list[tuple[Column, tuple[str, ...]]]:
    if "=" not in text or relation.find(text):
        columns = named_columns(relation, [text])
        for column in columns:
            if not column.ordered_levels:
                cause = f'"{column.name}" is not an ENUM, so it has no order of its own.'
                raise UsageError(cause, f"List its levels, as --ordinal {column.name}=low,medium,high.")
        return [(column, column.ordered_levels) for column in columns]
    name, _, listing = text.partition("=")
    levels = tuple(listing.split(","))
    if len(levels) < 2 or len(set(levels)) < len(levels):
        cause = f'--ordinal cannot be "{shortened(text)}".'
        raise UsageError(cause, "List each level once, as income=low,medium,high.")
    column = relation.column(name)
    return [(column, tuple(map(in_utc, levels)) if column.kind == "timestamp" else levels)]


def _check_order(rows: Rows, candidate: Candidate) -> None:
    """Refuse a level that --ordinal does not list. All rows are checked, because it may fall among the test rows."""
    column = candidate.column
    if candidate.order in ((), column.ordered_levels):
        return
    found = set(map(level_text, level_counts(rows, column, len(candidate.order))))
    for text in sorted(found - set(candidate.order)):
        cause = f'"{column.name}" holds "{shortened(text)}", which --ordinal does not list.'
        raise DataError(cause, "Add it to the order.")
