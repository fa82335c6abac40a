import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import BARE_FLAGS, COMMAND, STORY
from tokstage import Tokenizer


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux reports the end
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    return shown.decode()


def test_a_build_ends_with_a_summary_and_advice(cli):
    Path("corpus").mkdir()
    Path("corpus/a.txt").write_bytes(b"aa aa bb\r\n")
    Path("corpus/.hidden").write_text("x")
    result = cli("db", "build", "corpus", "--words", 1, *BARE_FLAGS)
    assert result.stdout.splitlines()[:6] == [
        "Built tokstage.db: version 1, 11 IDs",
        "Read         1 file, 10 bytes",
        "Specials     5 specials",
        "Stage 1      5 chars",
        "Stage 2      1 word",
        "Spelling     71.4% of the corpus's IDs",  # 3 for bb and 2 for CRLF, of 7
    ]
    for advice in ("corpus/.hidden (hidden)", "--newlines lf", "--vocab-size"):
        assert advice in result.stderr
    assert cli("db", "build", "corpus", "--db", "b.db", "--quiet").output == ""


def test_info_names_the_version(cli, store, monkeypatch):
    monkeypatch.setenv("TOKSTAGE_DB", str(store.path.rename("elsewhere.db")))
    tok = Tokenizer.load("elsewhere.db")
    info = json.loads(cli("db", "info", "--json").stdout)
    assert (info["version"], info["vocab_size"], info["fingerprint"]) == (
        1,
        tok.vocab_size,
        tok.fingerprint,
    )
    assert "1 of 1 (base)" in cli("db", "info").stdout


def test_encode_prints_a_line_for_each_document(cli, store):
    tok = Tokenizer.load(store.path)
    for name, text in {"a": STORY, "b": "", "c": "the"}.items():
        Path(name).write_bytes(text.encode())
    lines = cli("encode", "a", "b", "c").stdout.split("\n")
    assert lines == [*(" ".join(map(str, tok.encode(text))) for text in (STORY, "", "the")), ""]
    line = cli("encode", "--text", "a<|tool|>", "--allowed-special=all", "--bos", "--eos", "--json")
    assert json.loads(line.stdout) == [2, *tok.encode("a"), 5, 3]


def test_decode_gives_the_text_exactly(cli, store):
    text = STORY * 12_000 + "the"
    ids = cli("encode", input=text).stdout
    assert len(ids) > 2 << 20
    assert cli("decode", input=ids).stdout == text


def test_decode_reads_ids_as_people_save_them(cli, store):
    ids = Tokenizer.load(store.path).encode("the cat")
    Path("ids").write_bytes(f"{ids}\r\n\r\n{ids[0]}".encode("utf-16"))
    assert cli("decode", "ids", "--json").stdout == '"the cat"\n""\n"the"\n'


@pytest.mark.parametrize("word", ["-1", "999", "1.5", "x", "9" * 5000])
def test_decode_names_what_is_no_id(cli, store, word):
    assert (
        f"Line 2 of standard input: '{word[:20]}"
        in cli("decode", input=f"7\n7 {word}", code=1).stderr
    )


def test_unknown_characters_are_reported_even_when_quiet(cli, store):
    stderr = cli("encode", "--text", "é🦉é", "--quiet").stderr
    assert "3 unknown characters became <UNK>: 'é' (U+00E9) ×2, '🦉' (U+1F989) ×1" in stderr


def test_show_is_readable_without_colour(cli, store):
    assert cli("show", "the hog.\n ").stdout.splitlines()[0] == r"[▁the] ▁ h o g . \n ␣"


def test_a_terminal_gets_progress_colour_and_a_newline_but_no_escapes_from_the_text():
    Path("a.txt").write_text("the \x1b[2J [/bold] the")
    assert "Building" in on_a_terminal("db", "build", "a.txt")
    shown = on_a_terminal("show", "the \x1b[2J [/bold]")
    assert "\x1b[36m[▁the]" in shown
    assert "\x1b[2J" not in shown
    Path("ids").write_text(str(Tokenizer.load("tokstage.db").encode("the \x1b[2J")))
    assert on_a_terminal("decode", "ids") == "the \\x1b[2J\r\n"


def test_a_closed_pipe_ends_encode_quietly(store):
    Path("a.txt").write_text(STORY * 20_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "encode", "a.txt"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("command", ["encode --text=the", "db build a.txt --db new.db"])
def test_encoding_and_building_start_without_the_heavy_imports(store, command):
    Path("a.txt").write_text(STORY)
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*COMMAND, *command.split()], env=environment, capture_output=True)
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0
    assert "sqlite3" in imported
    assert not imported & {"sqlalchemy", "alembic", "numpy"}
