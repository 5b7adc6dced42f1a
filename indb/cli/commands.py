"""The table of commands. Each calls the method of `Database` that has its name."""

import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

READING = re.compile(r"\s*(select|from|describe|show|summarize)\b[^;]*;?\s*", re.IGNORECASE)


def _table(description: str) -> dict[str, Any]:
    return {"table": Annotated[str | None, Option("--table", metavar="TEXT", help=description)]}


TABLE = _table("A table, a view, or a data file's path or glob.")
MODEL = {"model": Annotated[str, Argument(metavar="MODEL", help="A name for its live version, or name@2.")]}
ANY_MODEL = {"model": Annotated[str | None, Argument(metavar="[MODEL]", help="A name, or name@2.")]}
MODELS = {"models": Annotated[list[str], Argument(metavar="MODEL...", help="Several are drawn together.")]}
DATA_FILE = {"file": Annotated[list[str], Argument(metavar="FILE...", help="Data files, or a glob.")]}
MODEL_FILE = {
    "file": Annotated[
        str, Argument(help="A model file of LightGBM or XGBoost, or what `export --format json` printed.")
    ]
}
QUERY = {"query": Annotated[str | None, Argument(metavar="[SQL]", help="The SQL to run.")]}
SCRIPT = {"file": Annotated[str | None, Option("--file", help="Run the statements of this file, in turn.")]}
ALL = {"all": Annotated[bool | None, Option("--all", help="Drop every version.")]}
NOTE = {
    "note": Annotated[
        str | None, Option("--note", metavar="TEXT", help="A note to keep in the model's history.")
    ]
}


class Command(NamedTuple):
    summary: str
    examples: list[str]
    """Example command lines, without `indb` and the command's name."""
    arguments: dict[str, Any] = {}
    """The method's arguments, besides its options. One that cannot be None is required."""
    read_only: Callable[[dict[str, Any]], bool] | bool = False
    method: str | None = None
    """The name of the method, if it is not that of the command."""


COMMANDS = {
    "demo": Command("Make synthetic tables, and fit and score a first model.", [""]),
    "fit": Command(
        "Train a model, estimate its quality and store it.",
        ["--table loans --target defaulted --name risk"],
        TABLE,
    ),
    "predict": Command(
        "Score rows into a table, a view or a file.",
        ["risk --table applications --keep loan_id"],
        MODEL | TABLE,
    ),
    "cluster": Command(
        "Group similar rows, and store the groups as a model.",
        ["--table customers --clusters 4 --name segments"],
        TABLE,
    ),
    "associate": Command(
        "Find the items that go together, as association rules.",
        [
            "--table order_lines --basket order_id --item product --name shop",
            "--table mushrooms --support 0.3",
        ],
        TABLE,
    ),
    "sequences": Command(
        "Find what tends to follow what, in a table of events.",
        ["--table orders --entity customer_id --order-by ordered_on --item product --max-gap 30d"],
        TABLE,
    ),
    "links": Command(
        "Find the central nodes and the communities of a table of edges.",
        ["--table transfers --source payer --destination payee --weight amount --picture transfers.svg"],
        TABLE,
    ),
    "outliers": Command(
        "Store a model that flags unusual rows.", ["--table payments --share 0.01 --name odd"], TABLE
    ),
    "rank": Command(
        "Measure how much each column says about the target.", ["--table loans"], TABLE, read_only=True
    ),
    "show": Command("Describe a model.", ["risk --importance", "risk --history"], MODEL, read_only=True),
    "models": Command("List the stored models.", [""], read_only=True),
    "promote": Command(
        "Make a version live, and keep it live after later fits.", ["risk@2", "risk --undo"], MODEL
    ),
    "decide": Command(
        "Change a model's cutoff, costs or calibration.",
        [
            "risk --threshold 0.2",
            "risk --costs '1=0.6*amount,0=0.1*amount'",
            "risk --recalibrate --table recent",
        ],
        MODEL
        | _table("The rows to recalibrate on, or where a cost's column is if not in the training table."),
    ),
    "drop": Command("Delete a model. Its predictions stay.", ["risk@1"], MODEL | ALL | NOTE),
    "evaluate": Command(
        "Measure a model on a table, or a table's own predictions.",
        [
            "risk --table loans_2026",
            "--table scores --actual defaulted --predicted guess --probability score",
        ],
        TABLE | ANY_MODEL,
    ),
    "monitor": Command(
        "Check whether a model has become worse, or its data has drifted.",
        ["risk --table applications --period applied_on --fail-above 0.25"],
        MODEL | TABLE,
    ),
    "validate": Command(
        "Estimate an algorithm's quality by cross-validation.",
        ["--table loans --method kfold --folds 5 --group-by customer"],
        TABLE,
    ),
    "compare": Command(
        "Compare algorithms, or stored models, on one table.",
        ["--table loans --algorithms cart,logistic,boost", "--table loans_2026 --models risk@1,risk@2"],
        TABLE,
    ),
    "report": Command(
        "Write a model, with its figures and curves, as one HTML file.",
        ["risk --out risk.html"],
        MODELS | _table("Measure on this table, instead of the holdout."),
        read_only=True,
    ),
    "load": Command(
        "Store data files as tables.", ["loans.csv --table loans", "exports/*.parquet"], DATA_FILE
    ),
    "sql": Command(
        "Run SQL, also CREATE MODEL, and print its rows.",
        ['"SELECT * FROM indb.models"', "--file monthly.sql"],
        QUERY | SCRIPT,
        read_only=lambda given: bool(READING.fullmatch(given.get("query", ""))),
    ),
    "serve": Command(
        "Run the jobs that SQL clients submit to PostgreSQL.",
        ["--db postgresql://indb_worker@localhost/bank"],
    ),
    "export": Command(
        "Print a model as a query that runs without indb, or as JSON.",
        ["risk --dialect postgres --table applications > risk.sql"],
        MODEL | _table("The table that the query reads; by default the training table."),
        read_only=True,
    ),
    "import": Command(
        "Store a model from LightGBM, XGBoost or another database.",
        [
            "lightgbm.txt --table loans --target defaulted --name risk",
            "risk.json --db postgresql://localhost/bank",
        ],
        MODEL_FILE | _table("For another library's model: rows with its columns and its target."),
        method="import_model",
    ),
}

PURPOSES = {
    "Get started": ["demo", "load", "sql"],
    "Build a model": ["fit", "rank", "import"],
    "Judge a model": ["show", "evaluate", "validate", "compare", "report"],
    "Put a model to use": ["predict", "decide", "promote", "export", "monitor"],
    "Mine without a target": ["cluster", "outliers", "associate", "sequences", "links"],
    "Manage models": ["models", "drop", "serve"],
}
"""The headings under which `indb --help` and the manual list the commands."""
