import json
from pathlib import Path

import pytest
from typer.main import get_command

from tests.support import PLAYING, files_here
from tokstage import Store
from tokstage.commands.app import app
from tokstage.commands.flags import read_config

RECIPE = """
corpus = ["texts"]
db = "vocab.db"
profile = "literal"
vocab_size = 370
min-count = 1
special = "<s>"
free = true
weight = { "a.txt" = 2 }
"""


@pytest.fixture
def recipe():
    Path("work/texts").mkdir(parents=True)
    Path("work/texts/a.txt").write_text(PLAYING)
    Path("work/build.toml").write_bytes(RECIPE.replace("\n", "\r\n").encode("utf-8-sig"))
    return "--config=work/build.toml"


def test_a_file_gives_what_the_flags_give_and_the_command_line_wins(cli, recipe):
    flags = "work/texts --profile=literal --vocab-size=370 --special=<s> --free --weight=a.txt=2"
    expected = json.loads(cli("db", "build", *flags.split(), "--json").stdout)["fingerprint"]
    cli("db", "build", recipe, "--expect", expected[:8].upper())
    assert Store.open("work/vocab.db").info().fingerprint == expected
    cli("db", "build", "--vocab-size=300", "--db=b.db", recipe)
    assert Store.open("b.db").info().vocab_size <= 300
    Path("work/more.toml").write_text(
        'corpus = "texts"\ndb = "vocab.db"\nout = "shards"\nval = 0.5'
    )
    cli("shard", "--config=work/more.toml")
    assert Path("work/shards/val-000000.npy").exists()
    Path("work/more.toml").write_text('db = "vocab.db"\ntoken = [" elk"]\nadd = 1')
    cli("db", "extend", "--config=work/more.toml")
    assert Store.open("work/vocab.db").lineage(" elk")


@pytest.mark.parametrize(
    "command",
    [
        "db build work/texts --db=b.db",
        "db build work/texts",
        "db extend work/texts --add=9",
        "shard work/texts --out=s",
    ],
)
def test_another_fingerprint_than_expected_writes_nothing(cli, recipe, command):
    cli("db", "build", "work/texts")
    before = files_here()
    assert "--expect says 0000" in cli(*command.split(), "--expect=0000", code=1).stderr
    assert files_here() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"vocab-sise = 3", "no flag --vocab-sise"),
        (b"joins = true\nno-joins = true", "gives --joins twice"),
        (b"config = 'a'", "no flag --config"),
        (b"free = 'no'", "free must be true or false"),
        (b"words = [1]", "words must be a string or a number"),
        (b"words = 1.5", "--words"),
        (b"words = ", "is not TOML"),
        ("words = 1".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(cli, content, cause):
    Path("a.toml").write_bytes(content)
    assert cause in cli("db", "build", "-", "--config=a.toml", code=2, input="ox").stderr


@pytest.mark.parametrize(
    ("line", "joins"), [("no-joins = true", False), ("no_joins = false", True)]
)
def test_a_flag_is_also_known_by_its_negative(cli, line, joins):
    Path("a.toml").write_text(line)
    cli("db", "build", "-", "--profile=literal", "--config=a.toml", input=PLAYING)
    assert Store.open("tokstage.db").info().rules["joins"] is joins


@pytest.mark.parametrize(("model", "meant"), [("texts", "work/texts"), ("a/name", "a/name")])
def test_a_model_is_a_folder_beside_the_file_or_else_a_name(recipe, model, meant):
    Path("work/a.toml").write_text(f'model = "{model}"')
    flags = get_command(app).commands["db"].commands["extend"].params
    assert read_config(Path("work/a.toml"), flags) == {"model": meant}
