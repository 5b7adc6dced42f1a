"""Storing a model that `export --format json` wrote, or one of another library. The file may come from anywhere."""

import hashlib
import re
import shlex
from dataclasses import replace
from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError

from indb.catalog.definition import decode
from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run, model_tables
from indb.commands.foreign_import import ForeignRequest, import_foreign
from indb.core.errors import DataError, IndbError, UsageError, listed
from indb.core.sections import Displayed, Section
from indb.core.sources import DataSource
from indb.data.loading.options import SourceOptions
from indb.derived.related import sources
from indb.engines.base import Engine
from indb.importing.options import ForeignOptions
from indb.importing.readers.files import foreign_reader
from indb.model.inputs import RelatedOption
from indb.model.predictor import BasePredictor
from indb.model.scorer import scored
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Kind, Level

REMEDY = (
    "Import a file that `indb export MODEL --format json` wrote, or the save_model of LightGBM or XGBoost."
)

# A type is the only part of a model that becomes SQL without being quoted.
_TEXT = r"'([^']|'')*'"
_TYPE = re.compile(rf"[A-Z_]+( WITH TIME ZONE)?|DECIMAL\(\d\d?,\d\d?\)|ENUM\({_TEXT}(, {_TEXT})*\)")
_LEVEL_TYPES: dict[Kind, type] = {"boolean": bool, "integer": int, "real": float, "numeral": float}
_INCONSISTENT = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, SqlglotError)


class ImportRequest(ForeignRequest, frozen=True, kw_only=True):
    related: RelatedOption = []


class Imported(Displayed):
    model: str
    algorithm: str
    target: str | None
    needs: list[str]
    release: list[str]
    scores_rows: bool
    absent_tables: list[str]
    """The related tables that the model reads, and that this database lacks."""

    def sections(self) -> list[Section]:
        name = shlex.quote(self.model)
        aim = f" predicting {self.target}" if self.target else ""
        lines = [f"Imported {self.model}: {self.algorithm}{aim}.", *self.release]
        if self.absent_tables:
            lines.append(
                f"It reads related tables that are not here yet: {listed(self.absent_tables)}. Add them, or import "
                "it again and name others with --related."
            )
        step = f"predict {name} --table TABLE" if self.scores_rows else f"show {name}"
        return [Section(lines=lines), Section(lines=[f"Next: indb {step}"])]


def import_model(
    engine: Engine, model: object, table: DataSource | None, request: ImportRequest
) -> Imported | Model:
    """`model` is a file's path, or a fitted object."""
    if not isinstance(model, str):
        from indb.importing.readers.objects import read_object

        return import_foreign(engine, lambda matcher: read_object(model, matcher), table, request)
    try:
        content = Path(model).expanduser().read_bytes()
    except OSError as error:
        raise DataError(f"{model} cannot be read: {error.strerror}.", REMEDY) from error
    if read := foreign_reader(model, content):
        return import_foreign(
            engine, read, table, request, Path(model).name, hashlib.sha256(content).hexdigest()
        )
    names = [*ForeignOptions.__struct_fields__, *SourceOptions.__struct_fields__]
    try:
        text = content.decode("utf-8-sig")
    except ValueError as error:
        raise DataError(f"{model} cannot be read: it is not UTF-8 text.", REMEDY) from error
    if table is not None or any(name in request.given for name in names):
        raise UsageError(
            f"{model} is not a model of LightGBM or XGBoost, and only those take a table and a target.",
            "If indb exported it, give only the file. Otherwise save the model with its library's save_model.",
        )
    return _import_exported(engine, model, text, request)


def _import_exported(engine: Engine, path: str, text: str, request: ImportRequest) -> Imported:
    run = Run("import", path, note=request.note)
    try:
        model = decode(text)
        if not 0 <= model.trained_rows < 2**63:
            raise ValueError("the count of rows is impossible")
        for member in model.predictor.members():
            _check(member)
        query = _dry_run(model, engine)
    except IndbError as error:
        remedy = error.remedy if "Upgrade" in error.remedy else REMEDY
        cause = error.cause.removeprefix("The stored model is damaged: ").rstrip(".")
        raise DataError(f"{path} is refused: {cause}.", remedy) from error
    except _INCONSISTENT as error:
        raise DataError(f"{path} is refused: its parts do not fit together ({error}).", REMEDY) from error

    catalog = Catalog(engine)
    model.name = model.name if request.name is None else request.name
    catalog.check_name(model.name, model.target_name, request.replace)
    replacements = sources.parsed_replacements(request.related, [model.predictor], model.joins)
    model.predictor, absent = sources.relocated(engine, model.predictor, replacements)
    engine.rows(query)
    catalog.save(model, run, None, replace=request.replace)
    scores_rows = model.predictor.task.scores_rows
    needs = [each.name for each in model.predictor.inputs()] if scores_rows else []
    return Imported(
        model.reference, model.algorithm, model.target_name, needs, model.release, scores_rows, absent
    )


def _check(predictor: BasePredictor) -> None:
    target, features = predictor.target, predictor.features
    own = {each.name for each in features}
    features = features + [each for each in predictor.derived.inputs(features) if each.name not in own]
    columns = [(target.column, target.labels)] if target else []
    columns += [(replace(each.trained_column, name=each.name), each.levels) for each in features]
    names = [column.name for column, _ in columns]
    if len(set(names)) < len(names) or any(not n or "\0" in n or n.startswith(HELPER_PREFIX) for n in names):
        raise ValueError("a column's name is repeated or impossible")
    for column, levels in columns:
        if not _TYPE.fullmatch(column.type) or column.kind == "other":
            raise ValueError(f'the type of "{column.name}" is not one that indb stores')
        if not _are_levels(levels, column.kind):
            raise ValueError(f'the values of "{column.name}" repeat, or are not of its type')
    for table in sources.related_tables(predictor):
        names = [table.name, *table.parts, *table.types]
        if not table.parts or any(not name or "\0" in name for name in names):
            raise ValueError("the name of a related table or of its column is impossible")
        if not all(map(_TYPE.fullmatch, table.types.values())):
            raise ValueError(f'a type in "{table.name}" is not one that indb stores')
    if not features:
        raise ValueError("it has no columns")
    for each in features:
        if len(each.level_rows) != len(each.levels) or min([each.pooled_rows, *each.level_rows]) < 0:
            raise ValueError(f'the counts of "{each.name}" do not match its values')
        if not 0 <= each.missing_share <= 1:
            raise ValueError(f'the missing share of "{each.name}" is impossible')
    if target:
        is_suited = target.classes > 1 if target.task == "classification" else not target.classes
        if not is_suited or not 0 <= target.positive < max(target.classes, 1):
            raise ValueError("the classes do not suit the task")


def _are_levels(levels: list[Level], kind: Kind) -> bool:
    wanted = _LEVEL_TYPES.get(kind, str)
    return len(set(levels)) == len(levels) and all(type(level) is wanted for level in levels)


def _dry_run(model: Model, engine: Engine) -> exp.Select:
    """Build everything that later commands will, so that a faulty model is never stored. Return a query that scores a
    row of NULLs."""
    dialect = engine.dialect
    model.sections(brief=False)
    model.document()
    model_tables(model, dialect, "")
    model.predictor.copied_rows()
    if not model.predictor.task.scores_rows:
        return q.select([1])
    blanks = [q.named(dialect.typed(exp.Null(), each.type), each.name) for each in model.predictor.inputs()]
    row = q.select([q.named(1, f"{HELPER_PREFIX}row"), *blanks])
    helped, generated = scored(sources.reading_blanks(model.predictor, dialect), row, dialect)
    query = q.select(generated, helped)
    dialect.render(query)
    return query
