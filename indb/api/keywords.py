"""The options of each command, and their descriptions in `--help` and in `help(db.fit)`."""

import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar, cast

from msgspec.inspect import StrType

from indb.core.options import Option, Request
from indb.learners.algorithms import ALGORITHMS

Method = TypeVar("Method", bound=Callable[..., Any])

REQUESTS: dict[str, str] = {}
"""For each method that takes options, its request as "module.Class" in `indb.commands`."""
QUERY = Option("query", [StrType()], None, "One SELECT, in place of --table. It is run once, and only reads.")
_TAKES_QUERY: set[str] = set()


def request_of(method: str) -> type[Request]:
    module, name = REQUESTS[method].split(".")
    return cast(type[Request], getattr(import_module(f"indb.commands.{module}"), name))


def command_of(method: str) -> Any:
    """Return the function that runs a method's command. It is in the request's module, and has the method's name."""
    return getattr(import_module(request_of(method).__module__), method)


def options_of(method: str) -> list[Option]:
    """Return the options of a method's request, and `query` if it reads a source."""
    options = request_of(method).options()
    return [QUERY, *options] if method in _TAKES_QUERY else options


def takes(request: str) -> Callable[[Method], Method]:
    """Declare the request that a method of `Database` parses its options into. `help()` then describes them."""

    def decorate(method: Method) -> Method:
        REQUESTS[method.__name__] = request
        if method.__annotations__.get("table") == "TableLike":  # annotations are text in database.py
            _TAKES_QUERY.add(method.__name__)
        return cast(Method, _DocumentedAtFirstUse(method))

    return decorate


class _DocumentedAtFirstUse:
    """A method whose docstring gets its options at first use, so that unused commands are never imported."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name
        self._summary = inspect.getdoc(self._method)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        lines = [f"{self._summary}"]
        for heading, options in by_heading(options_of(self._name)).items():
            lines += ["", f"{heading}:", *(f"    {each.name}: {each.description}" for each in options)]
        self._method.__doc__ = "\n".join(lines)
        setattr(self._owner, self._name, self._method)
        return self._method.__get__(instance, owner)


def by_heading(options: Sequence[Option]) -> dict[str, list[Option]]:
    """Group options by their heading in the help, each listed once. An algorithm's options go under "Options of <name>"."""
    by_name: dict[str, list[Option]] = {}
    for option in options:
        by_name.setdefault(option.name, []).append(option)
    sections: dict[str, list[Option]] = {}
    for first, *others in by_name.values():
        of_algorithms = first.heading in ALGORITHMS
        variants = [first, *others] if of_algorithms else [first]
        heading = f"Options of {_headings(variants)}" if of_algorithms else first.heading or "Options"
        sections.setdefault(heading, []).append(first._replace(description=_describe(variants)))
    return sections


def _headings(options: Sequence[Option]) -> str:
    return ", ".join(option.heading for option in options)


def _group_by(options: Sequence[Option], key: Callable[[Option], str]) -> dict[str, list[Option]]:
    return {text: [each for each in options if key(each) == text] for text in map(key, options)}


def _describe(variants: Sequence[Option]) -> str:
    """Describe an option that algorithms share, as in "The most splits (30; 6 for boost).", once for each meaning."""
    meanings, sentences = _group_by(variants, lambda option: option.description), []
    for meaning, options in meanings.items():
        (usual, _), *others = _group_by(options, _default).items()
        usual = f"by default {usual}" if isinstance(options[0].default, str) else usual
        exceptions = [f"{text} for {_headings(each)}" for text, each in others if text]
        defaults = "; ".join(filter(None, [usual, *exceptions]))
        sentence = f"{meaning.removesuffix('.')} ({defaults})." if defaults else meaning
        sentences.append(f"{_headings(options)}: {sentence}" if len(meanings) > 1 else sentence)
    return " ".join(sentences)


def _default(option: Option) -> str:
    return str(option.default).removesuffix(".0") if type(option.default) in (str, int, float) else ""
