"""Runs the examples of each page in order, in an empty folder.

`console` blocks run in bash and `pycon` blocks as doctests; where they show output, it must
match. `sql` blocks run in the stock sqlite3 shell and must return rows.
"""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(block):
    git = {
        f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        done = subprocess.run(
            ["bash", "-c", command],
            env=os.environ | git | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert bool(done.returncode) == shown.startswith("Error"), (command, done.stdout)
        assert not shown or doctest.OutputChecker().check_output(shown, done.stdout, FLAGS), (
            f"$ {command}\n{done.stdout}"
        )


def run_python(block, names):
    test = doctest.DocTestParser().get_doctest(block, names, "example", None, 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
    names.update(test.globs)


def run_sql(block):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 shell is not installed")
    done = subprocess.run(
        ["sqlite3", "-bail", "tokstage.db"], input=block.encode(), capture_output=True
    )
    assert (done.returncode, done.stderr, bool(done.stdout)) == (0, b"", True), block


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def examples_in(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(console|pycon|sql)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_work_as_shown(page):
    shutil.copytree(ROOT / "docs", "docs")
    names = {}
    for language, block in examples_in(page):
        if language == "pycon":
            run_python(block, names)
        else:
            (run_console if language == "console" else run_sql)(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_their_headings(page):
    def exists(file, anchor):
        path = page.parent / file if file else page
        return path.exists() and (not anchor or anchor in anchors_in(path))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not exists(*link)] == []


def test_the_architecture_names_every_package_and_only_files_that_exist():
    page, package = (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), ROOT / "tokstage"
    folders = [*package.glob("*/__init__.py"), *package.glob("profiles/*/__init__.py")]
    assert [each for each in folders if f"  {each.parent.name}/ " not in page] == []
    named = re.findall(r"`([\w.]+/[\w/]+\.(?:py|h))`", page)
    assert named
    assert [name for name in named if not any((at / name).exists() for at in (package, ROOT))] == []


def test_the_command_reference_is_what_the_help_gives():
    generated = runpy.run_path(ROOT / ".ci/make_commands.py")["page"]()
    assert (ROOT / "docs" / "commands.md").read_text(encoding="utf-8") == generated


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_manual_is_a_few_pages_and_a_picture():
    assert {path.suffix for path in (ROOT / "docs").iterdir()} == {".md", ".png"}
    assert len(PAGES[1:]) <= 18
