"""Options as typed structs: one declaration gives the keyword, the flag, its check and its help."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast

import msgspec
import numpy as np
from msgspec import inspect

from indb.core.errors import UsageError, suggestion

_LIMIT_WORDS = {
    "<=": "can be at most",
    ">=": "must be at least",
    "<": "must be less than",
    ">": "must be more than",
}
_TYPE_WORDS: dict[type, str] = {
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.BoolType: "true or false",
    inspect.StrType: "text",
    inspect.ListType: "a list",
    inspect.DictType: "a dictionary",
}


def Help(text: str, **limits: Any) -> msgspec.Meta:
    """An option's help text, and any limits on its value: `ge`, `gt`, `le` and `lt`."""
    return msgspec.Meta(description=text, **limits)


def Heading(text: str) -> msgspec.Meta:
    return msgspec.Meta(title=text)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """A set of options. Declare each as `Annotated[type, Help(...)]`, with a default.

    A field of the form `Annotated[OtherOptions, Heading(...)]` is a group. Callers name its options as
    if they were this struct's own, and the help lists them under the heading.
    """


OptionsType = TypeVar("OptionsType", bound=Options)


class Option(NamedTuple):
    name: str
    types: list[inspect.Type]
    """The types that its value may have, besides None."""
    default: Any
    description: str
    heading: str = ""

    @property
    def type(self) -> inspect.Type:
        """The type that the command line uses: text, if that is one of several."""
        return next((each for each in self.types if isinstance(each, inspect.StrType)), self.types[0])


class Request(Options, frozen=True, kw_only=True):
    """All the options of one call of a command."""

    given: dict[str, Any] = {}
    """The options that the caller set, as they were written. A model stores them."""

    @classmethod
    def options(cls) -> list[Option]:
        return declared(cls)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        known = [option.name for option in cls.options()]
        for name in keywords:
            if name not in known:
                raise UsageError(f'There is no option "{name}".', suggestion(name, known, "options"))
        given = {name: value for name, value in keywords.items() if value is not None}
        return parse(cls, given, given=given)

    def refuse(self, names: Iterable[str], problem: str, remedy: str) -> None:
        """Raise if one of these options was given. `problem` follows its flag in the message."""
        for name in names:
            if name in self.given:
                raise UsageError(f"{flag(name)} {problem}.", remedy)


def comma_separated(texts: Iterable[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _union_members(kind: inspect.Type, meta: dict[str, Any]) -> list[inspect.Type]:
    """Return the members of a union, except None, and add what their `Meta` says to `meta`."""
    if isinstance(kind, inspect.Metadata):
        meta |= kind.extra_json_schema or {}
        return _union_members(kind.type, meta)
    if isinstance(kind, inspect.UnionType):
        return [each for member in kind.types for each in _union_members(member, meta)]
    return [] if isinstance(kind, inspect.NoneType) else [kind]


@cache
def _fields(kind: type[Options]) -> tuple[list[Option], list[tuple[str, str, type[Options]]]]:
    """Return a struct's own options, and the name, title and struct of each of its groups."""
    options, groups = [], []
    for field in cast(inspect.StructType, inspect.type_info(kind)).fields:
        meta: dict[str, Any] = {}
        types = _union_members(field.type, meta)
        if isinstance(types[0], inspect.StructType):
            groups.append((field.name, meta["title"], cast(type[Options], types[0].cls)))
        elif "description" in meta:
            options.append(Option(field.name, types, field.default, meta["description"]))
    return options, groups


def declared(kind: type[Options], heading: str = "") -> list[Option]:
    """List a struct's own options, then those of its groups."""
    options, groups = _fields(kind)
    grouped = [option for _, title, group in groups for option in declared(group, title)]
    return [option._replace(heading=heading) for option in options] + grouped


def parse(kind: type[OptionsType], keywords: Mapping[str, Any], /, **others: Any) -> OptionsType:
    """Build a `kind` from the keywords that belong to it. None means the default, and text is converted.

    `others` are the values of fields that are not options.
    """
    options, groups = _fields(kind)
    values = others | {name: parse(group, keywords) for name, _, group in groups}
    for option in options:
        value = keywords.get(option.name)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, date):
            value = value.isoformat()
        if isinstance(value, str) and isinstance(option.type, inspect.FloatType):
            # msgspec reads only JSON's numbers, in which .25 must be written 0.25.
            value = re.sub(r"^(-?)\.", r"\g<1>0.", value)
        if isinstance(value, str) and isinstance(option.type, inspect.ListType):
            value = [value]
        if value is not None:
            values[option.name] = value.item() if isinstance(value, np.generic) else value
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).replace("`", "").partition(" - at $.")
        option = next(each for each in options if each.name == re.split(r"\W", path)[0])
        raise _refusal(option, keywords[option.name], problem) from None


def _refusal(option: Option, given: object, problem: str) -> UsageError:
    """Put msgspec's `problem`, such as "Expected int <= 20", in plain words."""
    if limit := re.fullmatch(r"Expected \w+ ([<>]=?) (\S+)", problem):
        rule = f"{_LIMIT_WORDS[limit[1]]} {float(limit[2]):,.15g}"
        return UsageError(f"{flag(option.name)} {rule}.", f"You gave {given}.")
    if isinstance(option.type, inspect.LiteralType):
        remedy = f"Choose from {', '.join(map(str, option.type.values))}."
    else:
        remedy = f"Give {' or '.join(dict.fromkeys(map(_type_words, option.types)))}."
    return UsageError(f"{flag(option.name)} cannot be {given!r}.", remedy)


def _type_words(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return " or ".join(map(str, kind.values))
    if isinstance(kind, inspect.ListType) and isinstance(kind.item_type, inspect.StrType):
        return "a list of texts"
    return _TYPE_WORDS.get(type(kind), "a value of another type")
