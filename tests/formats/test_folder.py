"""The folder for transformers: chats, offsets, and what an export refuses."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerFast, Qwen2Config

from tests.support import PLAYING, ROOT, STORY, files_here
from tokstage import Store, Tokenizer, files
from tokstage.corpus.finding import find_corpus
from tokstage.errors import OutputError
from tokstage.options import Reading

CHAT = [
    {"role": "system", "content": "You like playing."},
    {"role": "user", "content": "we play and they"},
    {"role": "assistant", "content": "they play and you play. 🦉"},
    {"role": "user", "content": "and you?"},
    {"role": "assistant", "content": "we say"},
]
FOLDER = ["db", "export", "out", "--format=transformers"]


@pytest.fixture
def literal():
    texts = [PLAYING, STORY, "user\nassistant\n"] * 3
    return Store.build("tokstage.db", texts=texts, profile="literal")


def test_a_template_names_the_command_that_adds_its_specials(cli, literal):
    message = cli(*FOLDER, "--chat-template=chatml", code=2).stderr
    assert "tokstage db extend --special '<|im_start|>' --special '<|im_end|>'" in message
    Path("t.jinja").write_text(
        "{# <|no|> #}{% for m in messages %}{{ '<|' + m.role + '|>' }}{% endfor %}"
    )
    message = cli(*FOLDER, "--chat-template=t.jinja", code=2).stderr
    assert message.endswith("extend --special '<|user|>' --special '<|assistant|>'\n")
    assert not Path("out").exists()


@pytest.mark.parametrize("add_bos", [False, True])
def test_each_turn_is_a_prefix_of_the_next_and_the_mask_is_the_assistants(literal, add_bos):
    literal.extend(specials=["<|im_start|>", "<|im_end|>"])
    literal.export("out", format="transformers", chat_template="chatml", add_bos=add_bos)
    ours, theirs = Tokenizer.load(literal), AutoTokenizer.from_pretrained("out")
    assert theirs.encode("we play") == ours.encode("we play", bos=add_bos)
    turns = [
        theirs.apply_chat_template(CHAT[:n], add_generation_prompt=n % 2 == 0)["input_ids"]
        for n in range(1, 6)
    ]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(turns))
    whole = theirs.apply_chat_template(CHAT, return_assistant_tokens_mask=True)
    ids, mask = whole["input_ids"], whole["assistant_masks"]
    assert ids.count(ours.bos_id) == add_bos
    said = ours.decode([id for id, kept in zip(ids, mask, strict=True) if kept], show_special=True)
    assert said == "they play and you play. 🦉<|im_end|>we say<|im_end|>"


def test_offsets_are_ours(literal):
    literal.export("out", format="transformers", add_bos=True)
    text = STORY + "é🦉x<EOS> we play and"
    theirs = AutoTokenizer.from_pretrained("out")(text, return_offsets_mapping=True)
    ours = Tokenizer.load(literal).encode_with_offsets(text, bos=True, allowed_special="all")
    assert (theirs["input_ids"], theirs["offset_mapping"]) == ours


def test_the_way_out_for_a_model_type_with_its_own_rules_works(cli, literal):
    assert "AutoTokenizer" not in cli(*FOLDER).stderr
    Qwen2Config(vocab_size=literal.info().vocab_size).save_pretrained("out")
    assert "--tokenizer" in cli(*FOLDER).stderr
    assert PreTrainedTokenizerFast.from_pretrained("out").encode(STORY) == Tokenizer.load(
        literal
    ).encode(STORY)


@pytest.mark.parametrize("format", ["transformers", "huggingface", "gguf"])
def test_an_export_replaces_only_its_own_earlier_self(cli, literal, format):
    export = ["db", "export", "out", f"--format={format}"]
    cli(*export)
    literal.extend(texts=["quiz quiz quiz"], add=1)
    cli(*export)
    assert find_corpus(".", Reading()).sources == ()
    Store.build("other.db", texts=["ox ox"], profile="literal")
    before = files_here()
    for flag in ("--db=other.db", "--at=1"):
        assert "move it away" in cli(*export, flag, code=1).stderr
    assert "is a database" in cli("db", "export", "other.db", f"--format={format}", code=1).stderr
    assert files_here() == before


@pytest.mark.parametrize(
    "flags",
    [
        "--add-bos",
        "--format=gguf --add-bos",
        "--format=huggingface --chat-template=chatml",
        "--format=transformers --model=.",
    ],
)
def test_a_flag_that_the_format_cannot_honour_is_an_error(cli, literal, flags):
    assert "has no place for --" in cli("db", "export", "out", *flags.split(), code=2).stderr


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (b"messages\n{% if %}", "line 2: not a Jinja template"),
        (b"{{ messages.__class__.__mro__ }}", "unsafe"),
        (b"{{ messages.append(1) }}", "unsafe"),
        (b"{{ raise_exception('no ' ~ messages|length) }}", "no 2"),
        (b"{{ messages|length / 0 }}", "ZeroDivisionError"),
        (b"Hello", "is not a chat template"),
        ("{{ messages }}".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_bad_template_is_a_clear_error(cli, literal, source, fault):
    Path("t.jinja").write_bytes(source)
    assert fault in cli(*FOLDER, "--chat-template=t.jinja", code=2).stderr


def test_the_id_that_is_never_produced_decodes_to_nothing(literal):
    literal.export("out", format="transformers")
    ids = [*Tokenizer.load(literal).encode("a <WORD_BOUND>"), 4]
    assert (
        AutoTokenizer.from_pretrained("out").decode(ids, skip_special_tokens=True)
        == "a <WORD_BOUND>"
    )


def test_a_new_folder_is_whole_or_absent_and_a_second_writer_is_refused(literal, monkeypatch):
    code = (
        "import os, pathlib, tokstage; pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9); "
    )
    code += "tokstage.Store.open('tokstage.db').export('out', format='transformers')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert not Path("out").exists()
    real = files.sync_file

    def land_another_first(path):
        monkeypatch.setattr(files, "sync_file", real)
        literal.export("out", format="transformers", add_bos=True)

    monkeypatch.setattr(files, "sync_file", land_another_first)
    with pytest.raises(OutputError, match="already exists"):
        literal.export("out", format="transformers")
    assert AutoTokenizer.from_pretrained("out").encode("") == [2]
    assert sorted(path.name for path in Path().iterdir()) == ["out", "tokstage.db"]


def test_an_adopted_models_config_keeps_its_ids_and_has_them_first():
    Path("out").mkdir()
    config = Path("out/generation_config.json")
    config.write_text('{"temperature": 1, "bos_token_id": 8}')
    adopted = Store.open(ROOT / "tests/fixtures/release-0.3.0-adopted.jsonl")
    adopted.export("out", format="transformers")
    assert next(iter(json.loads(config.read_text()).items())) == ("bos_token_id", 8)
