"""Checking the SQL of --query and --where. A query then reaches the engine as the user wrote it."""

from itertools import accumulate, pairwise

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from indb.core.errors import UsageError
from indb.sqlgen import expr as q

QUERY_LABEL, FRAME_LABEL = "the query", "the frame"
"""What messages and the catalog call rows that no table holds."""

WHERE_EXAMPLE = "Write one condition, as in --where \"amount > 1000 AND region = 'north'\"."
_EXAMPLE = 'Write one, as in --query "SELECT * FROM loans JOIN customers USING (customer_id)".'
_OPENINGS = {"SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "("}
_WRITING_CLAUSES = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.QueryTransform)
_WRITING_FUNCTIONS = {"nextval", "setval", "reflect", "try_reflect", "java_method"}
"""Functions with side effects, which an engine may have no way to stop."""
_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}


def stays_in_brackets(tokens: list[Token]) -> bool:
    """Whether this SQL is safe to put in brackets: it can neither close them nor end the statement."""
    depths = [0, *accumulate(_DEPTH.get(token.token_type, 0) for token in tokens)]
    return min(depths) == depths[-1] == 0 and all(each.token_type != TokenType.SEMICOLON for each in tokens)


def one_select(text: str, dialect: str) -> str:
    """Check that the text is one query that only reads, and return it without any closing semicolon."""
    language = sqlglot.Dialect.get_or_raise(dialect)
    try:
        tokens = language.tokenize(text)
    except sqlglot.errors.SqlglotError:
        raise UsageError("--query has a quote or a comment that never ends.", "Close it.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or tokens[0].text.upper() not in _OPENINGS or not stays_in_brackets(tokens):
        raise UsageError("--query is not one SELECT.", _EXAMPLE)
    try:
        parsed = language.parser().parse(tokens, text)[0]
    except (sqlglot.errors.SqlglotError, RecursionError):
        parsed = None  # the engine knows more of its SQL than sqlglot does, and will say what is wrong
    calls = {name.text.lower() for name, after in pairwise(tokens) if after.text == "("}
    if (parsed and parsed.find(*_WRITING_CLAUSES)) or calls & _WRITING_FUNCTIONS:
        raise UsageError("--query may only read.", "Make any change beforehand, with indb sql.")
    return text[tokens[0].start : tokens[-1].end + 1]


def one_condition(text: str, dialect: str) -> exp.Expr:
    try:
        parsed = sqlglot.Dialect.get_or_raise(dialect).parse_into(exp.Condition, text)
    except (sqlglot.errors.SqlglotError, RecursionError):
        parsed = []
    if len(parsed) != 1 or not isinstance(parsed[0], exp.Condition) or parsed[0].find(exp.DML, exp.DDL):
        raise UsageError("--where is not one SQL condition.", WHERE_EXAMPLE)
    return exp.Paren(this=parsed[0])


def as_written(source: str) -> exp.Select:
    """Select all rows of a source that is given as SQL text."""
    return q.select([q.star()], exp.Table(this=exp.Var(this=source)))
