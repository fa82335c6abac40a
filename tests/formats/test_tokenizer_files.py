"""A tokenizer's files, on disk and on the Hub, are read as transformers reads them."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import errors
from transformers import AutoTokenizer

from tests.profiles.adopted.tiny import saved
from tokstage import Store, Tokenizer

SIZE = 329
AUDIO = {"content": "<|audio|>", "special": True}


def with_files(files):
    folder = saved("gpt-2")
    for name, content in files.items():
        path = folder / name
        path.write_text(
            json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
        )
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": {"added_tokens_decoder": {SIZE: AUDIO}}},
        {"added_tokens.json": {"numbat": SIZE + 1, "<|audio|>": SIZE}},
        {"special_tokens_map.json": {"pad_token": "[PAD]"}},
        {
            "special_tokens_map.json": {"pad_token": {"content": "[PAD]"}, "eos_token": "<|turn|>"},
            "tokenizer_config.json": {"pad_token": None, "additional_special_tokens": ["<a>"]},
        },
        {
            "special_tokens_map.json": {"pad_token": "[PAD]"},
            "tokenizer_config.json": {"added_tokens_decoder": {}, "image_token": "<i>"},
        },
    ],
)
def test_tokens_and_roles_that_only_a_config_names_are_adopted(files):
    theirs = AutoTokenizer.from_pretrained(with_files(files))
    store = Store.adopt("a.db", "original")
    ours = Tokenizer.load(store)
    assert ours.vocab_size == len(theirs) > SIZE
    new = range(SIZE, len(theirs))
    assert [ours.token(id).text for id in new] == theirs.convert_ids_to_tokens(list(new))
    assert (ours.pad_id, ours.eos_id) == (theirs.pad_token_id, theirs.eos_token_id)


def test_a_gap_before_such_a_token_is_refused(cli):
    with_files({"tokenizer_config.json": {"added_tokens_decoder": {SIZE + 5: AUDIO}}})
    assert f"nothing has the ID {SIZE}" in cli("db", "adopt", "original", code=1).stderr


@pytest.mark.parametrize(
    ("status", "is_remembered", "code"),
    [(404, False, 0), (503, False, 1), (None, False, 1), (None, True, 0)],
)
def test_only_a_404_means_that_a_file_is_absent(cli, monkeypatch, status, is_remembered, code):
    def download(model, name):
        if name == "tokenizer.json":
            return saved("gpt-2") / name
        cause = ConnectionError()
        cause.response = status and SimpleNamespace(status_code=status)
        raise errors.LocalEntryNotFoundError("not in the cache") from cause

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda *_: object() if is_remembered else None
    )
    message = cli("db", "adopt", "maker/model", code=code).stderr
    assert ("tokenizer_config.json did not download" in message) == bool(code)
    assert Path("tokstage.db").exists() != bool(code)
