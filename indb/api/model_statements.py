"""Splitting a SQL script into statements, and parsing the two that indb adds: CREATE MODEL and DROP MODEL."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from indb.core.errors import UsageError

CREATE_EXAMPLE = "Write: CREATE MODEL risk OPTIONS (target = 'defaulted') AS SELECT * FROM loans"
DROP_EXAMPLE = "Write DROP MODEL risk for every version, or DROP MODEL risk@2 for one."

_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER, TokenType.HEREDOC_STRING, TokenType.RAW_STRING)
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True)
class CreateModel:
    name: str
    options: dict[str, Any]
    query: str
    only_if_new: bool


@dataclass(frozen=True)
class DropModel:
    reference: str
    may_be_absent: bool


def _word(token: Token) -> str:
    """Return a token's text in capitals, or an empty text for a quoted one, which is never a keyword."""
    return "" if token.token_type in _QUOTED else token.text.upper()


class Statement:
    def __init__(self, script: str, tokens: list[Token], start: int, end: int) -> None:
        self._script, self._tokens, self._end = script, tokens, end
        self.text = script[start:end].strip()
        self.line = script.count("\n", 0, tokens[0].start) + 1
        self.first_word = _word(tokens[0])
        self._position = 0

    @property
    def is_about_model(self) -> bool:
        self._position = 0
        return any(map(self._accept, ("CREATE MODEL", "CREATE OR REPLACE MODEL", "DROP MODEL")))

    def parse_model_statement(self) -> CreateModel | DropModel:
        self._position = 0
        if not self._accept("DROP MODEL"):
            return self._parse_create()
        may_be_absent, reference = self._accept("IF EXISTS"), self._parse_name(DROP_EXAMPLE)
        version = "".join(token.text for token in self._tokens[self._position :])
        if version and not (version[0] == "@" and version[1:].isdecimal()):
            raise UsageError("DROP MODEL takes one model.", DROP_EXAMPLE)
        return DropModel(reference + version, may_be_absent)

    def _parse_create(self) -> CreateModel:
        replaces = self._accept("CREATE OR REPLACE MODEL") or not self._accept("CREATE MODEL")
        only_if_new, name = self._accept("IF NOT EXISTS"), self._parse_name(CREATE_EXAMPLE)
        options: dict[str, Any] = {"replace": True} if replaces else {}
        if self._accept("OPTIONS ("):
            options |= self._parse_options()
        if not self._accept("AS") or self._position == len(self._tokens):
            cause = "CREATE MODEL needs a name, any OPTIONS (…), then AS and a query."
            raise UsageError(cause, CREATE_EXAMPLE)
        query = self._script[self._tokens[self._position].start : self._end].strip()
        return CreateModel(name, options, query, only_if_new)

    def _accept(self, words: str) -> bool:
        wanted = words.split()
        is_there = list(map(_word, self._tokens[self._position : self._position + len(wanted)])) == wanted
        self._position += len(wanted) if is_there else 0
        return is_there

    def _parse_name(self, example: str) -> str:
        token = self._tokens[self._position] if self._position < len(self._tokens) else None
        is_name = token is not None and (token.text.isidentifier() or not _word(token))
        if token is None or not is_name or _word(token) in ("AS", "OPTIONS"):
            raise UsageError("The model has no name.", example)
        self._position += 1
        return token.text

    def _parse_options(self) -> dict[str, Any]:
        """Parse the OPTIONS list. Only the values are parsed as SQL, since names such as `where` are SQL keywords."""
        options: dict[str, Any] = {}
        while not self._accept(")"):
            name = self._parse_name(CREATE_EXAMPLE).lower() if self._tokens[self._position + 1 :] else ""
            if not self._accept("="):
                raise UsageError("OPTIONS must hold name = value, with commas between.", CREATE_EXAMPLE)
            if name in options:
                raise UsageError(f"OPTIONS has {name} twice.", "Give it once; a list is written ['a', 'b'].")
            if name in ("name", "table", "query"):
                raise UsageError(f"OPTIONS cannot hold {name}: the statement gives it.", CREATE_EXAMPLE)
            options[name] = self._parse_value(name)
            self._accept(",")
        return options

    def _parse_value(self, name: str) -> Any:
        start, depth = self._position, 0
        for token in self._tokens[start:]:
            if depth == 0 and _word(token) in (",", ")"):
                break
            depth, self._position = depth + _DEPTH.get(_word(token), 0), self._position + 1
        tokens = self._tokens[start : self._position]
        word = _word(tokens[0]) if len(tokens) == 1 else ""
        if word.isidentifier() and word not in ("TRUE", "FALSE", "NULL"):
            return tokens[0].text
        try:
            # DuckDB's grammar has lists and maps, whatever the engine.
            [value] = sqlglot.Dialect.get_or_raise("duckdb").parser().parse(tokens, self._script)
            return _constant(value)
        except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
            remedy = "Write text as 'text', a number, true or false, or a list as ['a', 'b']."
            raise UsageError(f"The value of {name} in OPTIONS is not a constant.", remedy) from None


def _constant(node: exp.Expr | None) -> Any:
    match node:
        case exp.Null():
            return None
        case exp.Boolean():
            return node.this
        case exp.Literal() if not node.is_string:
            return int(node.name) if node.name.isdecimal() else float(node.name)
        case exp.Literal() | exp.RawString():
            return node.name
        case exp.Column() if not node.table:
            return node.name
        case exp.Neg() if node.this.is_number:
            return -_constant(node.this)
        case exp.Paren():
            return _constant(node.this)
        case exp.Array() | exp.Tuple():
            return list(map(_constant, node.expressions))
        case exp.Struct() if all(isinstance(each, exp.PropertyEQ) for each in node.expressions):
            return {each.this.name: _constant(each.expression) for each in node.expressions}
    raise ValueError


def statements(script: str, dialect: str) -> Iterator[Statement]:
    tokenizer = sqlglot.Dialect.get_or_raise(dialect).tokenizer()
    try:
        tokens = tokenizer.tokenize(script)
    except sqlglot.errors.SqlglotError:
        line = script.count("\n", 0, tokenizer.tokens[-1].end) + 1 if tokenizer.tokens else 1
        cause = f"From line {line}, a quote or a comment never ends, so nothing was run."
        raise UsageError(cause, "Close it.") from None
    pending: list[Token] = []
    start = blocks = 0
    for token in tokens:
        word = _word(token)
        if word == ";" and not blocks:
            if pending:
                yield Statement(script, pending, start, token.start)
            pending, start = [], token.end + 1
            continue
        # The body of a PostgreSQL function may hold semicolons of its own.
        if (word == "ATOMIC" and pending and _word(pending[-1]) == "BEGIN") or (blocks and word == "CASE"):
            blocks += 1
        elif blocks and word == "END":
            blocks -= 1
        pending.append(token)
    if pending:
        yield Statement(script, pending, start, len(script))
