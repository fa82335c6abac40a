"""`model trim` copies a folder without some tokens and their rows. It needs no torch."""

import errno
import json
import random as chance
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.models.kinds import ALL_KINDS, TEXT
from tests.models.test_patching import EMBEDDING, HEAD, SIZE, edit, random, read, save_model
from tests.profiles.adopted.tiny import NEW_TEXT, PIECES, reference, saved, write_chats
from tests.support import files_here
from tokstage import Store, Tokenizer, models
from tokstage.formats.model_folder import STAMP
from tokstage.models import trimming_usage

pytestmark = pytest.mark.slow

TRIM = ["model", "trim", "model", "a.txt", "--out=small"]
CORPUS = "we play and you play."


@pytest.fixture(autouse=True)
def _corpus():
    Path("a.txt").write_text(CORPUS)


def save_kind(kind):
    content = ALL_KINDS[kind]()
    size = max(token["id"] for token in content["added_tokens"]) + 1
    size = max(size, len(content["model"]["vocab"]))
    save_model(rows=size, eos_token_id=None)
    Path("model/tokenizer.json").write_text(json.dumps(content))
    return size


def id_map(folder="small"):
    return np.load(f"{folder}/id_map.npy")


def kept_names(folder="small"):
    return set(AutoTokenizer.from_pretrained(folder).get_vocab())


@pytest.mark.parametrize("kind", ["smollm", "mistral", "BPE with a suffix", "Unigram", "WordPiece"])
def test_the_corpus_reaches_the_same_rows(kind):
    size = save_kind(kind)
    source = files_here()
    trimmed = models.trim("model", "a.txt", out="small")
    assert source.items() <= files_here().items()
    old, new = (
        AutoTokenizer.from_pretrained(each)(CORPUS).input_ids for each in ("model", "small")
    )
    before, after = (
        load_file(f"{each}/model.safetensors")[EMBEDDING] for each in ("model", "small")
    )
    assert (id_map()[old].tolist(), after[new].tobytes()) == (new, before[old].tobytes())
    assert id_map()[id_map() >= 0].tolist() == list(range(len(after)))
    assert len(after) == read("small/config.json")["vocab_size"] < size == len(id_map())
    assert trimmed.before == (size, before.size, before.nbytes)
    assert trimmed.after == (len(after), after.size, after.nbytes)


def test_a_model_with_only_a_vocab_txt_gains_a_tokenizer_json_and_keeps_its_class():
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ew", "we", "w", "##e", "e", "##w"]
    save_model(rows=len(names), model_type="distilbert", eos_token_id=None)
    remove_tokenizer()
    Path("model/vocab.txt").write_text("\n".join(names))
    assert models.trim("model", texts=["We"], out="small").left_out == ("vocab.txt",)
    old, new = map(AutoTokenizer.from_pretrained, ("model", "small"))
    assert (type(new), new("We").input_ids) == (type(old), [2, 5, 3])


def test_each_table_loses_its_rows_and_padding_and_no_other_tensor_changes():
    rows = SIZE + 7
    others = {"model.norm.weight": random(8), "mtp.layers.0.mlp.up_proj.weight": random(rows, 8)}
    tables = {HEAD: random(rows, 8) + 1, "lm_head.bias": random(rows)}
    save_model(others | tables, rows=rows, tie_word_embeddings=False)
    models.trim("model", "a.txt", out="small")
    before, after = (load_file(f"{each}/model.safetensors") for each in ("model", "small"))
    assert after.keys() == before.keys()
    for name, tensor in before.items():
        expected = tensor if name in others else tensor[np.flatnonzero(id_map() >= 0)]
        assert (after[name].dtype, after[name].tobytes()) == (tensor.dtype, expected.tobytes())


def test_what_a_config_a_prompt_or_the_template_names_is_kept_and_mapped():
    save_model(eos_token_id=[SIZE - 3, 320])
    edit("model/generation_config.json", bad_words_ids=[[318, 319]], suppress_tokens=[321])
    edit("model/config_sentence_transformers.json", prompts={"query": " they"})
    edit("model/tokenizer_config.json", chat_template="{% if tools %} the{% endif %}")
    encode = reference("model")
    assert [len(encode(each)) for each in (" they", " the")] == [1, 1]
    models.trim("model", texts=["a"], out="small")
    new = id_map().tolist()
    assert min(new[id] for id in (318, 319, 320, 321, *encode(" they"), *encode(" the"))) > 0
    assert read("small/config.json")["eos_token_id"] == [new[SIZE - 3], new[320]]
    assert read("small/generation_config.json") == {
        "bad_words_ids": [[new[318], new[319]]],
        "suppress_tokens": [new[321]],
    }


def test_a_classifier_keeps_its_labels():
    save_model(id2label=(labels := {"0": "bad", "1": "good"}))
    models.trim("model", "a.txt", out="small")
    assert read("small/config.json")["id2label"] == labels


def test_a_text_has_the_same_tokens_after_a_stored_prompt():
    save_model()
    edit("model/config_sentence_transformers.json", prompts={"query": "query: ", "passage": ""})
    models.trim("model", texts=["play it"], out="small")
    old, new = (reference(each)("query: play it") for each in ("model", "small"))
    assert (id_map()[old].tolist(), "Ġplay" in kept_names()) == (new, True)


def save_with_token(left, right):
    """In place of another, so that the size stays."""

    def swap(content):
        model = content["model"]
        model["vocab"][left + right] = model["vocab"].pop("Ġthey")
        model["merges"] = [pair for pair in model["merges"] if "".join(pair) != "Ġthey"]
        model["merges"].append([left, right])

    save_model()
    saved("llama-bpe", "model", swap)


def test_a_document_of_white_space_is_counted():
    save_with_token("Ċ", "Ċ")
    assert models.trim("model", texts=["a", "\n\n"], out="small").documents == 1
    assert "ĊĊ" in kept_names()


def test_a_template_keeps_the_tokens_of_every_date():
    save_with_token("2", "9")
    edit("model/tokenizer_config.json", chat_template="{{ strftime_now('%d') }}")
    models.trim("model", texts=["a"], out="small")
    assert "29" in kept_names()


def test_the_first_specials_keep_their_ids_however_often_it_is_trimmed():
    save_kind("WordPiece")
    edit("model/config.json", bos_token_id=101)
    models.trim("model", "a.txt", out="once")
    models.trim("once", texts=["a"], out="small")
    assert read("small/config.json")["bos_token_id"] == 101


def test_a_model_with_a_decoder_gets_a_warning_even_when_quiet(cli):
    save_model(is_encoder_decoder=True)
    assert "can now write only the kept tokens" in cli(*TRIM, "--quiet").stderr


def test_the_padding_keeps_its_id_where_positions_are_counted_from_it():
    save_model({"embeddings.position_embeddings.weight": random(400, 8)}, pad_token_id=300)
    models.trim("model", texts=["a"], out="small")
    assert id_map()[:301].tolist() == list(range(301))
    assert -1 in id_map()


def test_chats_are_counted_as_the_template_writes_them(cli):
    save_model()
    write_chats(answer=lambda number: "they say")
    cli("model", "trim", "model", "chats.jsonl", "--chat-template=original", "--out=small")
    chat = json.loads(Path("chats.jsonl").read_text().splitlines()[7])["messages"]
    old, new = (
        AutoTokenizer.from_pretrained(each).apply_chat_template(chat).input_ids
        for each in ("model", "small")
    )
    assert id_map()[old].tolist() == new
    assert "Ġplay" not in kept_names()


@pytest.mark.parametrize("kind", ["llama-bpe", "mistral", "Unigram", "WordPiece"])
def test_a_long_document_in_many_blocks_shows_every_token_that_it_has_whole(kind, monkeypatch):
    monkeypatch.setattr(trimming_usage, "_PIECE", 700)
    monkeypatch.setattr(trimming_usage, "_MOST_WORDS", 5)
    monkeypatch.setattr(trimming_usage, "_BATCH", 2000)
    size = save_kind(kind)
    theirs = PreTrainedTokenizerFast.from_pretrained("model")
    encode = trimming_usage.encoder_of(theirs)
    for seed in range(20):
        words = chance.Random(seed).choices([*PIECES, *TEXT.split(), *" " * 100], k=1500)
        data = (text := "".join(words)).encode()
        blocks = (data[at : at + 333] for at in range(0, len(data), 333))
        usage = trimming_usage.count_usage([blocks], [encode], size)
        ids = theirs(text, add_special_tokens=False).input_ids
        assert list(*encode([text])) == ids
        assert (Counter(usage.uses) >= Counter(ids), usage.documents) == (True, 1)


def test_the_estimate_is_the_share_of_tokens_that_one_document_alone_needs():
    save_model()
    encode = reference("model")
    assert [len(encode(each)) for each in (" play", " they", "!")] == [1, 1, 1]
    trimmed = models.trim("model", texts=[" play they!", " play!"], dry_run=True)
    assert (trimmed.documents, trimmed.changed_share, trimmed.expected_share) == (2, 0, 1 / 5)
    assert "the corpus is too small. About 20.0%" in trimmed.notes[0]
    twice = models.trim("model", texts=[" play they!"] * 2, dry_run=True)
    assert (twice.expected_share, twice.notes) == (0, ())
    alone = models.trim("model", texts=[" play"], dry_run=True)
    assert (alone.expected_share, "one document" in alone.notes[0]) == (None, True)


@pytest.mark.parametrize("more", [-3, 5])
def test_a_size_is_met_exactly(more):
    save_model()
    size = models.trim("model", texts=[CORPUS] * 2, dry_run=True).after.ids + more
    trimmed = models.trim("model", texts=[CORPUS] * 2, out="small", vocab_size=size)
    assert trimmed.after.ids == len(kept_names()) == size
    assert (trimmed.changed_share > 0) == (more < 0)
    assert ("--vocab-size is too small" in "".join(trimmed.notes)) == (more < 0)


def test_a_dry_run_gives_the_sizes_of_a_real_one_and_writes_nothing(cli):
    save_model()
    before = files_here()
    shown = cli(*TRIM[:-1], "--dry-run").stdout
    dry = json.loads(cli(*TRIM, "--dry-run", "--json").stdout)
    assert (files_here(), Path("small").exists()) == (before, False)
    assert dry | {"path": "small"} == json.loads(cli(*TRIM, "--json").stdout)
    assert f"IDs          {SIZE} → {len(kept_names())} (" in shown


def test_the_card_tells_what_was_done_and_stale_files_are_left_out(cli):
    save_model()
    for name in ("vocab.txt", "spiece.model", "LICENSE"):
        Path("model", name).write_text("old")
    assert "spiece.model, vocab.txt (which would be out of date)" in cli(*TRIM).stdout
    assert Path("small/LICENSE").read_text() == "old"
    (change,) = read("small/tokstage.json")["changes"]
    assert change["command"] == "tokstage model trim MODEL CORPUS --out DIR"
    assert (change["old_vocab_size"], change["vocab_size"]) == (SIZE, len(kept_names()))
    assert f"It had {SIZE} IDs" in Path("small/README.md").read_text()


@pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")
@pytest.mark.parametrize("kind", ["smollm", "gpt-2", "llama-bpe", "mistral"])
def test_a_grown_model_keeps_its_phrases_and_is_no_version_of_its_store(kind):
    save_kind(kind)
    store = Store.adopt("a.db", "model")
    store.extend(texts=[NEW_TEXT * 3], add=40, tokens=["1999"] if kind == "smollm" else [])
    tok = Tokenizer.load(store)
    models.grow(tok, "model", out="grown")
    models.trim("grown", texts=[NEW_TEXT[:90]], out="small")
    assert id_map()[tok.encode(NEW_TEXT[:90])].tolist() == reference("small")(NEW_TEXT[:90])
    assert (STAMP in read("grown/config.json"), STAMP in read("small/config.json")) == (True, False)
    again = Tokenizer.load(Store.adopt("b.db", "small"))
    assert again.encode(NEW_TEXT) == reference("small")(NEW_TEXT)
    assert again.decode(again.encode(NEW_TEXT)) == NEW_TEXT
    assert again.vocab_size < tok.vocab_size
    assert any("untrained" in fault for fault in models.check(again, "small").faults)


def quantize():
    edit("model/config.json", quantization_config={"quant_method": "gptq"})


def store_as_integers():
    save_file({EMBEDDING: np.zeros((SIZE, 8), np.int8)}, "model/model.safetensors")


def remove_tokenizer():
    for file in Path("model").glob("tokenizer*"):
        file.unlink()


def with_modules(kind, folder="."):
    Path("model/modules.json").write_text(json.dumps([{"path": folder, "type": kind}]))
    Path("model", folder).mkdir(exist_ok=True)
    Path("model/config.json").rename(Path("model", folder, "config.json"))


def make_sparse():
    edit("model/config_sentence_transformers.json", model_type="SparseEncoder")


def fill_out():
    Path("small").mkdir()
    Path("small/mine").write_text("mine")


REFUSED = {
    "empty corpus": (lambda: Path("a.txt").write_text(""), [], 1, "corpus is empty"),
    "blank corpus": (lambda: Path("a.txt").write_text(" \n"), [], 1, "corpus is empty"),
    "too few IDs": (None, ["--vocab-size=100"], 2, "need 2\\d\\d IDs, so give at least that"),
    "too many IDs": (None, ["--vocab-size=330"], 2, "more than the model's 329 IDs"),
    "quantized": (quantize, [], 1, "quantized"),
    "integers": (store_as_integers, [], 1, "quantized"),
    "onto itself": (None, ["--out=model/../model"], 1, "is the model's own folder"),
    "into itself": (None, ["--out=model/small"], 1, "is the model's own folder, or within"),
    "taken": (fill_out, [], 1, "small"),
    "no tokenizer": (remove_tokenizer, [], 1, "tokenizer"),
    "sparse": (make_sparse, [], 1, "is a sparse encoder"),
    "static": (lambda: with_modules("models.StaticEmbedding"), [], 1, "is a static embedding"),
    "nested": (lambda: with_modules("Transformer", "0_Transformer"), [], 1, "in a sub-folder"),
    "a range": (lambda: edit("model/config.json", vocab_offset=5), [], 1, "a range of IDs"),
    "hashes": (lambda: edit("model/config.json", ngram_vocab_size=5), [], 1, "none may change"),
}


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_done_gets_one_line_and_nothing_is_written(cli, case, dry_run):
    save_model()
    spoil, flags, code, cause = REFUSED[case]
    (spoil or list)()
    before = files_here(), set(Path().rglob("*"))
    message = cli(*TRIM, *flags, *dry_run, code=code).stderr
    assert (bool(re.search(cause, message)), message.count("\n")) == (True, 1), message
    assert (files_here(), set(Path().rglob("*"))) == before


def test_the_least_size_that_the_error_names_is_enough(cli):
    save_model()
    least = cli(*TRIM, "--vocab-size=1", code=2).stderr.split("need ")[1].split()[0]
    cli(*TRIM, "--vocab-size", int(least) - 1, code=2)
    cli(*TRIM, "--vocab-size", least)
    assert len(kept_names()) == int(least)


def test_a_real_run_needs_a_folder(cli):
    save_model()
    assert "--out, or pass --dry-run" in cli(*TRIM[:-1], code=2).stderr


def test_a_full_disk_leaves_nothing(cli, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_model()
    before = set(Path().rglob("*"))
    monkeypatch.setattr("tokstage.models.patching.write_file", fail)
    assert "No space left" in cli(*TRIM, code=1).stderr
    assert set(Path().rglob("*")) == before
