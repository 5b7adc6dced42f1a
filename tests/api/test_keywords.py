"""The methods' keywords, as an editor and `help()` see them."""

import inspect
import pydoc
import runpy
import subprocess
import sys

import indb
from indb.api import hints
from indb.api.keywords import REQUESTS, options_of, request_of
from tests.lab import ROOT


def test_the_hints_are_in_step_with_the_options():
    script = runpy.run_path(str(ROOT / "scripts/write_hints.py"))
    assert script["PATH"].read_text(encoding="utf-8") == script["source"](), "Run scripts/write_hints.py."


def test_the_hints_name_every_option_that_is_not_an_argument():
    assert "fit" in REQUESTS
    for method in REQUESTS:
        request, arguments = request_of(method), inspect.signature(getattr(indb.Database, method)).parameters
        hinted = getattr(hints, request.__name__.removesuffix("Request")).__optional_keys__
        assert hinted == {option.name for option in options_of(method)} - arguments.keys()


def test_help_describes_the_keywords():
    text = pydoc.plain(pydoc.render_doc(indb.Database))
    assert "query: One SELECT" in text and "max_depth: The most splits" in text


def test_a_command_is_imported_only_when_it_is_used():
    program = "import sys, indb; indb.connect(':memory:').models(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert "indb.catalog.store" in done.stdout and "indb.commands" not in done.stdout
