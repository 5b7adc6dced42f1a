"""The manual against the program."""

import re
import shlex

import pytest
import typer.main

from indb.catalog.schema import definitions
from indb.cli.program import program
from tests.lab import ROOT, run_cli

PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
}
COMMANDS = typer.main.get_command(program()).commands


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def blocks(page, *languages):
    return re.findall(rf"```({'|'.join(languages)})\n(.*?)```", PAGES[ROOT / page], re.DOTALL)


def test_every_command_option_and_catalog_column_is_documented():
    for name, command in COMMANDS.items():
        assert f"`indb {name}" in PAGES[ROOT / "docs/commands.md"] and "Example: indb" in command.help
    mentioned = set(re.findall(r"--[a-z][a-z0-9-]*", "\n".join(PAGES.values())))
    assert set().union(*map(flags, COMMANDS.values())) - mentioned == set()
    names = {
        name for table, columns in definitions().items() for name in (table, *(each.name for each in columns))
    }
    assert (
        names - set(re.findall(r"`(?:indb\.)?(\w+?)(?:_<model>)?`", PAGES[ROOT / "docs/catalog.md"])) == set()
    )


def test_examples_use_real_options_and_links_lead_somewhere():
    for path, text in PAGES.items():
        for name, rest in re.findall(
            r"^(?:\$ )?indb (\w+)(.*)",
            "\n".join(block for _, block in blocks(path, "sh", "console")),
            re.MULTILINE,
        ):
            assert set(re.findall(r" (--[a-z-]+)", rest)) <= flags(COMMANDS[name]), rest
        for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((.+?)\)", text)):
            target = target or path.name
            assert (path.parent / target).exists(), target
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[(path.parent / target).resolve()], re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.sweep
def test_the_textbook_example_prints_what_it_shows(tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    for language, block in blocks("docs/textbook.md", "sh", "console"):
        for command, *expected in (
            part.splitlines()
            for part in (block.split("$ ")[1:] if language == "console" else block.splitlines())
        ):
            done = run_cli(*shlex.split(command)[1:], cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            assert not expected or [line.rstrip() for line in done.stdout.splitlines()] == expected


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("page", "needs_demo"),
    [
        ("docs/tutorial.md", False),
        ("docs/text.md", True),
        ("docs/fairness.md", True),
        ("docs/gam.md", True),
        ("docs/related.md", False),
    ],
)
def test_a_page_prints_the_lines_that_it_shows(tmp_path, page, needs_demo):
    assert not needs_demo or run_cli("demo", cwd=tmp_path).returncode == 0
    for language, block in blocks(page, "sh", "console"):
        for part in block.split("$ ")[1:] if language == "console" else block.splitlines():
            command, *shown = part.splitlines()
            done = run_cli(*shlex.split(command)[1:], cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            printed = " ".join(done.stdout.split())
            assert [line for line in shown if " ".join(line.split()) not in printed] == [], done.stdout


@pytest.mark.sweep
def test_the_readme_and_the_python_example_run(tmp_path, monkeypatch, capsys):
    for command in ["indb demo", *blocks("README.md", "sh")[1][1].splitlines()]:
        done = run_cli(*shlex.split(command)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert "Wrote" in done.stdout
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/commands.md", "python")[0][1], {})
    assert float(capsys.readouterr().out.split()[0]) == pytest.approx(0.82, abs=0.03)
