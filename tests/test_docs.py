"""The manual against the program."""

import doctest
import re
import runpy
import shlex
import shutil

import pandas
import pytest
import typer.main

import indb
from indb.catalog.schema import definitions
from indb.cli.commands import PURPOSES
from indb.cli.program import program
from indb.learners.algorithms import algorithms_of
from tests.lab import ROOT, run_cli

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *ROOT.glob("C*.md")]
}
COMMANDS = typer.main.get_command(program()).commands
REFERENCE = runpy.run_path(str(ROOT / "scripts/write_reference.py"))


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def blocks(page, *languages):
    """Return the language and the text of each code block, with continued lines joined."""
    return re.findall(rf"```({'|'.join(languages)})\n(.*?)```", PAGES[page].replace("\\\n", ""), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", PAGES[page], re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def demo_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "mining.duckdb"
    with indb.connect(path) as db:
        db.demo()
    return path


@pytest.fixture
def demo_folder(demo_file, tmp_path, monkeypatch):
    shutil.copy(demo_file, tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_doctest(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    test.globs, report = names, []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)


def test_every_catalog_column_is_documented():
    names = {
        name for table, columns in definitions().items() for name in (table, *(each.name for each in columns))
    }
    documented = re.findall(r"`(?:indb\.)?(\w+?)(?:_<model>)?`", PAGES["docs/reference/catalog.md"])
    assert names - set(documented) == set()


@pytest.mark.all_cases
@pytest.mark.parametrize("page", PAGES)
def test_examples_use_real_options(page):
    examples = "\n".join(block for _, block in blocks(page, "sh", "console"))
    for name, rest in re.findall(r"^(?:\$ )?indb (\w+)(.*)", examples, re.MULTILINE):
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= flags(COMMANDS[name]) | {"--help"}, rest


def test_links_lead_somewhere():
    broken = []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)(.+?)\)", re.sub(r"(?s)```.*?```", "", text)):
            target, _, anchor = link.partition("#")
            path = ((ROOT / page).parent / target).resolve() if target else ROOT / page
            if not path.exists() or (anchor and anchor not in anchors(path.relative_to(ROOT).as_posix())):
                broken.append((page, link))
    assert broken == []


@pytest.mark.sweep
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console", "pycon")])
def test_a_page_prints_the_lines_that_it_shows(demo_folder, page):
    names = {}
    for language, block in blocks(page, "console", "pycon"):
        if language == "pycon":
            run_doctest(block, page, names)
            continue
        for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = part.splitlines()
            for each in names.values():  # another process cannot open a file that Python holds
                if isinstance(each, indb.Database):
                    each.close()
            done = run_cli(*shlex.split(command)[1:], cwd=demo_folder)
            assert done.returncode == 0, done.stderr
            printed = " ".join(done.stdout.split())
            assert [line for line in shown if " ".join(line.split()) not in printed] == [], done.stdout


def test_the_reference_is_in_step_with_the_code():
    stale = [
        path.name for path, text in REFERENCE["pages"]().items() if path.read_text(encoding="utf-8") != text
    ]
    assert stale == [], "Run scripts/write_reference.py."


def test_every_command_has_a_purpose_and_every_algorithm_a_page():
    assert sorted(name for names in PURPOSES.values() for name in names) == sorted(COMMANDS)
    assert REFERENCE["algorithm_pages"]().keys() == algorithms_of("fit").keys()


@pytest.mark.sweep
def test_every_public_method_has_an_example_that_runs(demo_folder):
    with indb.connect() as db:
        names = {"db": db, "indb": indb, "pandas": pandas}
        for title, text in REFERENCE["python_entries"]():
            assert ">>>" in text, title
            run_doctest(text, title, names)
