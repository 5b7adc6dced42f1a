"""Replacing a table or view in place, so that what users attached to it stays. All names here are quoted SQL."""

from collections.abc import Callable
from dataclasses import dataclass

from psycopg import sql

from indb.core.errors import DatabaseError, listed
from indb.engines.postgres import access
from indb.engines.postgres.session import PostgresSession

_COLUMNS = """
SELECT quote_ident(attname), format_type(atttypid, atttypmod),
    coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''),
    (SELECT typcategory::text FROM pg_catalog.pg_type t WHERE t.oid = atttypid),
    attidentity <> '' OR attgenerated <> '' OR coalesce(adbin::text NOT LIKE '{CONST%%', false),
    ARRAY(
        SELECT DISTINCT pg_describe_object(classid, objid, 0) FROM pg_catalog.pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
            AND NOT (classid = 'pg_attrdef'::regclass AND objid IS NOT DISTINCT FROM d.oid)
            -- From version 18, NOT NULL is a constraint. It goes with its column.
            AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_catalog.pg_constraint WHERE contype = 'n')
    )
FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""

_RELATION = """
SELECT relkind::text, relowner::regrole::text, coalesce(reloptions, '{}'), obj_description(c.oid, 'pg_class'),
    ARRAY(SELECT inhrelid::regclass::text FROM pg_catalog.pg_inherits WHERE inhparent = c.oid AND relkind = 'r'),
    ARRAY(
        SELECT pg_describe_object(classid, objid, 0) FROM pg_catalog.pg_depend
        WHERE (refclassid, refobjid) IN (('pg_class'::regclass, c.oid), ('pg_type'::regclass, reltype))
            AND deptype <> 'i' AND objid NOT IN (
                SELECT r.oid FROM pg_catalog.pg_rewrite r WHERE ev_class = c.oid AND rulename = '_RETURN'
            )
            AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_catalog.pg_constraint WHERE contype = 'n')
        UNION SELECT 'its parent ' || inhparent::regclass FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid
        UNION SELECT 'row security' WHERE relrowsecurity OR relforcerowsecurity
        UNION SELECT 'its storage settings' WHERE relkind <> 'v' AND (
            reloptions IS NOT NULL OR reltablespace <> 0 OR relpersistence <> 'p' OR relreplident <> 'd'
        )
        UNION SELECT 'a security label' FROM pg_catalog.pg_seclabel WHERE objoid = c.oid
        UNION SELECT 'the settings of column ' || attname FROM pg_catalog.pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            AND (attacl IS NOT NULL OR attnotnull OR col_description(c.oid, attnum) IS NOT NULL)
        ORDER BY 1
    )
FROM pg_catalog.pg_class c WHERE c.oid = %s::regclass
"""

_TEXT = {"text", "character varying"}
_FORMS = {"r": "TABLE", "p": "TABLE", "v": "VIEW", "m": "MATERIALIZED VIEW", "f": "FOREIGN TABLE"}


@dataclass(frozen=True)
class Attribute:
    type: str
    collation: str
    category: str
    is_computed: bool
    """Whether the server fills the column, as with serial or DEFAULT now()."""
    dependents: tuple[str, ...]

    @property
    def definition(self) -> str:
        return self.type + self.collation


def _attributes(session: PostgresSession, table: str) -> dict[str, Attribute]:
    return {
        name: Attribute(type_name, collation, category, is_computed, tuple(map(_dependent_name, dependents)))
        for name, type_name, collation, category, is_computed, dependents in session.run(_COLUMNS, [table])
    }


def _dependent_name(dependent: str) -> str:
    return dependent.removeprefix("rule _RETURN on ")


def survives_cast(name: str, old: str, new: str) -> str:
    """Return the SQL condition that a value of the new type is unchanged by a cast to the old. It may raise an error."""
    return f"{name}::text::{old}::text::{new} IS NOT DISTINCT FROM {name}"


class Replacement:
    def __init__(self, session: PostgresSession, name: str, staged: str) -> None:
        """Inspect the object to replace. The work table `staged` has the new columns and, except for a view, the rows."""
        self._session, self._name, self._staged = session, name, staged
        [found] = session.run(_RELATION, [name])
        kind, self._owner, self._options, self._comment, self._children, attached = found
        self._form, self._attached = _FORMS[kind], list(map(_dependent_name, attached))
        self._old, self._new = _attributes(session, name), _attributes(session, staged)

    def is_in_place(self, form: str) -> bool:
        """Whether to change the existing object (True) or `remake` it (False). Raise if neither would keep what is attached."""
        if self._form not in ("TABLE", "VIEW"):
            raise DatabaseError(f"It is a {self._form.lower()}.", "")
        if self._children:
            raise DatabaseError(f"Other tables inherit from it: {listed(self._children)}.", "")
        if form != self._form and self._attached:
            raise DatabaseError(f"As a {form.lower()} it would lose {listed(self._attached)}.", "")
        old, new = ([(name, x.definition) for name, x in side.items()] for side in (self._old, self._new))
        return form == self._form and (old == new or bool(self._attached))

    def remake(self, form: str, create: Callable[[], None]) -> None:
        """Drop and recreate the object. ALTER could not reorder columns, and dropped ones still count toward a table's limit."""
        session, name = self._session, self._name
        with access.keeping_grants(session, "TABLE", name):
            session.run(f"DROP {self._form} {name}")
            create()
        if form == self._form and self._options:
            session.run(f"ALTER VIEW {name} SET ({', '.join(self._options)})")
        comment = session.compose("{text}", text=sql.Literal(self._comment))
        session.run(f"COMMENT ON {form} {name} IS {comment}")
        if session.run("SELECT pg_has_role(%s::regrole, 'USAGE')", [self._owner]) == [(True,)]:
            session.run(f"ALTER {form} {name} OWNER TO {self._owner}")

    def redefine(self, query: str, options: list[str]) -> None:
        """Replace the view's query. A view can gain columns, but can neither lose one nor change its type."""
        old, new = self._old, self._new
        changed = [
            name
            for name, was in old.items()
            if name not in new or not (new[name].type == was.type or {new[name].type, was.type} <= _TEXT)
        ]
        if changed:
            cause = f"To drop or retype {listed(changed)}, it would lose {listed(self._attached)}."
            raise DatabaseError(cause, "")
        items = [f"{name}::{was.definition} AS {name}" for name, was in old.items()]
        items += [name for name in new if name not in old]
        named = {option.partition("=")[0]: option for option in [*self._options, *options]}
        settings = f"WITH ({', '.join(named.values())})" if named else ""
        select = f"SELECT {', '.join(items)} FROM ({query}) AS t"
        self._session.run(f"CREATE OR REPLACE VIEW {self._name} {settings} AS {select}")
        self._session.run(f"SELECT FROM {self._name} LIMIT 0")  # fails if it now reads itself

    def refill(self) -> None:
        """Replace the table's rows. It uses TRUNCATE, which a foreign key refuses, since DELETE could cascade to other tables."""
        old, new, run = self._old, self._new, self._session.run
        gone = [name for name in old if name not in new and not old[name].is_computed]
        for name in gone:
            if old[name].dependents:
                raise DatabaseError(f"The new rows lack {name}, used by {listed(old[name].dependents)}.", "")
        run(f"TRUNCATE {self._name}")
        changes = [f"DROP {name}" for name in gone]
        changes += [f"ADD {name} {new[name].definition}" for name in new if name not in old]
        if changes:
            run(f"ALTER TABLE {self._name} {', '.join(changes)}")
        select = f"SELECT {', '.join(map(self._value, new))} FROM {self._staged}"
        run(f"INSERT INTO {self._name} ({', '.join(new)}) OVERRIDING SYSTEM VALUE {select}")

    def _value(self, name: str) -> str:
        """Return the SQL that fills a column, first changing its type to the new one if needed. The old type stays if it
        holds every new value, and is either of the same category or cannot be changed."""
        session, new = self._session, self._new[name]
        old = self._old.get(name, new)
        retype = f"ALTER TABLE {self._name} ALTER {name} TYPE {new.definition} USING NULL"
        if old.type == new.type or (old.category != new.category and session.attempt(retype) is not None):
            return name
        changed = f"SELECT FROM {self._staged} WHERE NOT ({survives_cast(name, old.type, new.type)})"
        if session.attempt(f"SELECT EXISTS ({changed})") == [(False,)]:
            return f"{name}::text::{old.type}"
        session.run(retype)
        return name
