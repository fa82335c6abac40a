import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import PLAYING, ROOT, files_here
from tokstage import Store
from tokstage.errors import VocabularyError
from tokstage.learn.learner import Learned

NEW_OPTION = """\
    tint: int | None = option(None, "A new rule.", least=1, topic="shape", usual=7)
"""
USE_IT = """
from tokstage import Store
store = Store.build("a.db", texts=["ox ox"], profile="literal")
print(store.info().rules["tint"])
store.extend(texts=["yak yak"], add=1, tint=3)
store.extend(texts=["elk elk"], add=1)
print(store.info().rules["tint"])
"""


def test_the_typed_keywords_are_generated_from_the_options():
    generated = runpy.run_path(ROOT / ".ci/make_keywords.py")["source"]()
    assert (ROOT / "tokstage/option_keywords.py").read_text(encoding="utf-8") == generated


def test_an_option_declared_in_one_place_works_in_python_and_as_a_flag():
    for folder in ("tokstage", "migrations"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "cli.py", "cli.py")
    file, mark = Path("tokstage/options.py"), "    max_words: int"
    file.write_text(file.read_text().replace(mark, NEW_OPTION + mark))

    def run(*arguments):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        return done.stdout + done.stderr

    assert run("-c", USE_IT) == "7\n3\n"
    run("cli.py", "db", "extend", "cli.py", "--db=a.db", "--add=1", "--tint=5")
    assert "--tint 5" in run("cli.py", "db", "info", "--db=a.db")
    assert "--tint cannot apply" in run("cli.py", "db", "build", "cli.py", "--tint=5")


@pytest.mark.parametrize("from_python", [True, False])
def test_a_flag_that_is_given_its_default_holds(cli, from_python):
    store = Store.build("tokstage.db", texts=[PLAYING], profile="literal", min_count=10)
    assert store.extend(texts=["quokka quokka quokka"], add=1).added == {}
    if from_python:
        store.extend(texts=[" wombat" * 3], add=1, min_count=2)
    else:
        cli("db", "extend", "-", "--add=1", "--min-count=2", input=" wombat" * 3)
    assert store.info().version == 2
    assert "min_count" not in store.info().rules


def test_a_spare_special_takes_a_name_that_is_free(cli):
    cli("db", "build", "-", "--words=2", "--special=<|unused_7|>", "--multiple-of=64", input="ox")
    store = Store.open("tokstage.db")
    assert (store.verify(), store.info().vocab_size) == ([], 320)


def test_no_command_writes_what_verify_rejects(store, monkeypatch):
    twice = Learned([("special", "<|tool|>")], None)
    for module in ("extend", "build"):
        monkeypatch.setattr(f"tokstage.operations.{module}.learn", lambda *_: twice)
    before = files_here()
    with pytest.raises(VocabularyError, match="repeats token 5"):
        store.extend(add=1)
    with pytest.raises(VocabularyError, match="must be <PAD>"):
        Store.build("new.db", texts=["ox"])
    assert files_here() == before
