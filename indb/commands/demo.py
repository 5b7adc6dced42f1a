"""Making a synthetic table, fitting a first model to it, and scoring it."""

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
QUERY = (
    "SELECT loan_id, amount, credit_score, probability_1 FROM loans_cart_predictions "
    "ORDER BY probability_1 DESC LIMIT 5"
)


class Demonstrated(Displayed):
    model: Model
    predicted: Predicted

    def sections(self) -> list[Section]:
        opening = Section(lines=[f"Made the synthetic table {TABLE}, then ran: indb fit --table {TABLE}"])
        example = Section("Try", [f'indb sql "{QUERY}"'], preformatted=True)
        return [opening, *self.model.sections()[:-1], self.predicted.sections()[0], example]

    def document(self) -> dict[str, Any]:
        return {"table": TABLE, "model": self.model.document(), "predictions": self.predicted, "query": QUERY}


def demo(engine: Engine) -> Demonstrated:
    tables = engine.tables.names()
    if own := [name for name in tables if not is_made_by_indb(engine.tables.relation(name))]:
        cause = f"This database holds your own tables ({listed(own)}), so the demo leaves it alone."
        raise DataError(cause, "Run `indb demo --db demo.duckdb`.")
    with engine.transaction():
        if TABLE not in tables:
            text = (SQL_FOLDER / "demo.sql").read_text(encoding="utf-8")
            query = sqlglot.parse_one(text, dialect="duckdb", into=exp.Select)
            made = engine.files.from_local(engine.files.local.work.create(query))
            engine.tables.create(engine.tables.destination(TABLE), q.select([q.star()], made))
            engine.tables.comment(engine.tables.destination(TABLE), DEMO_MARK)
        model = fit(engine, Table(TABLE), FitRequest.of({"replace": True}))
        predicted = predict(engine, model.name, Table(TABLE), PredictRequest.of({"replace": True}))
        return Demonstrated(model, predicted)
