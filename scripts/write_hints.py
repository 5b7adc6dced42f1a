"""Writes indb/api/hints.py from the declarations of the options. Run it after changing one."""

import json
from collections.abc import Iterable
from pathlib import Path

from msgspec import inspect

from indb.api import database
from indb.api.keywords import REQUESTS, options_of, request_of
from indb.core.options import Option
from indb.learners.algorithms import ALGORITHMS

PATH = Path(database.__file__).with_name("hints.py")
HEAD = '''"""Each method's keywords, for editors and type checkers. Written by `python scripts/write_hints.py`."""
# ruff: noqa: E501
# fmt: off

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict
'''
POSITIONAL = {("load", "table"), ("compare", "models")}
PATHS = {"out"}
PLAIN = {
    inspect.BoolType: "bool",
    inspect.IntType: "int",
    inspect.FloatType: "float",
    inspect.StrType: "str",
    inspect.DictType: "Mapping[Any, Any]",
}


def hint(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.UnionType):
        return " | ".join(map(hint, kind.types))
    if isinstance(kind, inspect.LiteralType):
        return f"Literal{json.dumps(kind.values)}"
    return f"Sequence[{hint(kind.item_type)}]" if isinstance(kind, inspect.ListType) else PLAIN[type(kind)]


def body(options: Iterable[Option]) -> str:
    """A keyword allows what any of the algorithms takes."""
    hints: dict[str, list[str]] = {}
    for option in options:
        paths = ["PathLike[str]"] if option.name in PATHS else []
        hints.setdefault(option.name, []).extend([*map(hint, option.types), *paths, "None"])
    return "".join(f"    {name}: {' | '.join(dict.fromkeys(each))}\n" for name, each in hints.items())


def source() -> str:
    """Each group of options is a base class, named after its heading."""
    bases: dict[str, str] = {}
    commands = []
    for method in REQUESTS:
        request, groups = request_of(method), dict[str, list[Option]]({"": []})
        for option in options_of(method):
            if (method, option.name) not in POSITIONAL:
                groups.setdefault(
                    "algorithms" if option.heading in ALGORITHMS else option.heading, []
                ).append(option)
        own, command, names = body(groups.pop("")), request.__name__.removesuffix("Request"), []
        for heading, options in groups.items():
            name = f"_{heading.title().replace(' ', '')}"
            names.append(
                bases.setdefault(body(options), f"{name}To{command}" if name in bases.values() else name)
            )
        commands.append((command, ", ".join(names) or "TypedDict", own or "    pass\n"))
    classes = [(name, "TypedDict", lines) for lines, name in bases.items()] + commands
    return HEAD + "".join(f"\n\nclass {name}({base}, total=False):\n{lines}" for name, base, lines in classes)


if __name__ == "__main__":
    PATH.write_text(source(), encoding="utf-8")
