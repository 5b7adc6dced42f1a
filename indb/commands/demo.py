"""Making synthetic tables, fitting a first model to one of them, and scoring it."""

from typing import Any

import sqlglot
from sqlglot import exp

from indb.catalog.model import Model
from indb.commands.fit import FitRequest, fit
from indb.commands.predict import Predicted, PredictRequest, predict
from indb.commands.shared.outputs import DEMO_MARK, is_made_by_indb
from indb.core.errors import DataError, listed
from indb.core.resources import SQL_FOLDER
from indb.core.sections import Displayed, Section
from indb.core.sources import Table
from indb.engines.base import Engine
from indb.sqlgen import expr as q

TABLE = "loans"
SCRIPTS = {TABLE: "demo.sql", "customers": "demo_customers.sql", "payments": "demo_payments.sql"}
"""The query that makes each table. It may read the tables before it."""
RELATED_FIT = (
    "indb fit --table loans --name history --as-of issued_on --join customers.loan_id=loans.loan_id "
    "--join payments.customer_id=customers.customer_id --known-at payments.paid_on"
)
QUERY = (
    "SELECT loan_id, amount, credit_score, probability_1 FROM loans_cart_predictions "
    "ORDER BY probability_1 DESC LIMIT 5"
)


class Demonstrated(Displayed):
    model: Model
    predicted: Predicted

    def sections(self) -> list[Section]:
        opening = Section(
            lines=[
                f"Made the synthetic tables {TABLE}, customers and payments, then ran: indb fit --table {TABLE}"
            ]
        )
        example = Section("Try", [RELATED_FIT, f'indb sql "{QUERY}"'], preformatted=True)
        return [opening, *self.model.sections()[:-1], self.predicted.sections()[0], example]

    def document(self) -> dict[str, Any]:
        return {"table": TABLE, "model": self.model.document(), "predictions": self.predicted, "query": QUERY}


def _make_tables(engine: Engine, names: list[str]) -> None:
    """Compute the rows in the local DuckDB, so that they are the same on every engine, and store these tables."""
    made: dict[str, exp.Table] = {}
    for name, script in SCRIPTS.items():
        text = (SQL_FOLDER / script).read_text(encoding="utf-8")
        query = sqlglot.parse_one(text, dialect="duckdb", into=exp.Select)
        for table in [each for each in query.find_all(exp.Table) if each.name in made]:
            table.replace(q.aliased(made[table.name], table.name))
        made[name] = engine.files.local.work.create(query)
    for name in names:
        destination = engine.tables.destination(name)
        engine.tables.create(destination, q.select([q.star()], engine.files.from_local(made[name])))
        engine.tables.comment(destination, DEMO_MARK)


def demo(engine: Engine) -> Demonstrated:
    tables = engine.tables.names()
    if own := [name for name in tables if not is_made_by_indb(engine.tables.relation(name))]:
        cause = f"This database holds your own tables ({listed(own)}), so the demo leaves it alone."
        raise DataError(cause, "Run `indb demo --db demo.duckdb`.")
    with engine.transaction():
        if absent := [name for name in SCRIPTS if name not in tables]:
            _make_tables(engine, absent)
        model = fit(engine, Table(TABLE), FitRequest.of({"replace": True}))
        predicted = predict(engine, model.name, Table(TABLE), PredictRequest.of({"replace": True}))
        return Demonstrated(model, predicted)
