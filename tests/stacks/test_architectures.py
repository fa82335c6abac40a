"""`model grow` and `trim` change a vocabulary and nothing else, whatever the architecture."""

import json
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import NEW_TEXT
from tests.stacks.architectures import ARCHITECTURES, ONLY_TRIMMED, REFUSED, save, tensors_in
from tests.stacks.originals import NOT_BPE, SOURCES, folder_of
from tests.stacks.programs import auto_tokenizer, installed, module
from tests.support import STORY, files_here
from tokstage import Store, Tokenizer, models

pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")

STAY_TIED = (
    "GPT2",
    "OPT",
    "Gemma",
    "Cohere",
    "Lfm2",
    "Mamba",
    "RobertaForMasked",
    "Modern",
    "Bart",
)
NOT_TRAINED = {
    "Gemma4ForCausalLM": "has a second embedding for each layer",
    "LlamaForSequenceClassification": "no causal model",
    "RobertaForMaskedLM": "no causal model",
    "BartForConditionalGeneration": "no causal model",
}
TRAINED = (
    "LlamaForCausalLM",
    "GPT2LMHeadModel",
    "OPTForCausalLM",
    "PhiForCausalLM",
    "MambaForCausalLM",
    "MixtralForCausalLM",
    "Gemma3ForConditionalGeneration",
    "LlavaForConditionalGeneration",
    "Llama4ForConditionalGeneration",
    "Qwen3_5ForConditionalGeneration",
)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Gives a real tokenizer's folder, and its store with up to 40 more IDs."""
    installed("the real tokenizers", "makers")

    @cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        with chdir(folder):
            source = folder_of(SOURCES[name](folder / "original"))
        store = Store.adopt(folder / "a.db", source)
        store.extend(texts=[NEW_TEXT * 3, STORY + NEW_TEXT], add=40, specials=["<|new|>"])
        return source, store

    return make


def prepared(extended, name, architecture=None, **more):
    architecture = architecture or ARCHITECTURES[name]
    tokenizer, store = extended(architecture.tokenizer)
    shutil.copy(store.path, "tokstage.db")
    save(name, architecture, tokenizer, "model", **more)
    return Tokenizer.load(store, 1), Tokenizer.load(store)


def loaded(name, folder):
    kind = getattr(module("transformers"), name)
    model, found = kind.from_pretrained(folder, dtype="float32", output_loading_info=True)
    assert not any(found.values()), found
    return model


def require_only_rows_changed(name, old, new):
    torch, before, after = module("torch"), tensors_in("model"), tensors_in("grown")
    assert after.keys() - before.keys() <= {"lm_head.weight"}
    for key, tensor in before.items():
        grown = after[key]
        if old.vocab_size in tensor.shape:
            axis = tensor.shape.index(old.vocab_size)
            assert grown.shape[axis] == new.vocab_size
            assert grown.isfinite().all()
            grown = grown.narrow(axis, 0, old.vocab_size).contiguous()
        assert (grown.dtype, grown.shape) == (tensor.dtype, tensor.shape), key
        assert torch.equal(*(each.reshape(-1).view(torch.uint8) for each in (grown, tensor))), key

    first, second = loaded(name, "model"), loaded(name, "grown")
    ids = torch.tensor([old.encode(NEW_TEXT[:80], eos=True)])
    expected, found = (model(input_ids=ids)[0] for model in (first, second))
    assert torch.allclose(found[..., : expected.shape[-1]], expected, atol=1e-5)
    assert second(input_ids=torch.tensor([new.encode(NEW_TEXT, eos=True)]))[0].isfinite().all()
    head = second.get_output_embeddings()
    is_tied = head is not None and head.weight is second.get_input_embeddings().weight
    assert is_tied == name.startswith(STAY_TIED)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_only_the_rows_change(cli, extended, name):
    old, new = prepared(extended, name)
    source = files_here()
    cli("model", "grow", "model", "--out=grown")
    assert source.items() <= files_here().items()
    require_only_rows_changed(name, old, new)
    (fault,) = models.check(new, "grown").faults
    assert f"has {new.vocab_size - old.vocab_size} untrained rows" in fault


def require_only_rows_dropped(name, text):
    torch, new_ids = module("torch"), np.load("small/id_map.npy")
    kept = torch.tensor(np.flatnonzero(new_ids >= 0))

    def cut(tensor):
        size = len(new_ids)
        return (
            tensor.index_select(tensor.shape.index(size), kept) if size in tensor.shape else tensor
        )

    before, after = tensors_in("model"), tensors_in("small")
    assert after.keys() == before.keys()
    for key, tensor in before.items():
        assert after[key].dtype == tensor.dtype, key
        assert torch.equal(after[key], cut(tensor)), key
    assert len(kept) < len(new_ids) / 2

    def run(folder):
        ids = auto_tokenizer(folder)(text, return_tensors="pt").input_ids
        more = {"decoder_input_ids": ids} if name.startswith("T5") else {}
        return ids, loaded(name, folder)(input_ids=ids, **more)[0]

    (old, expected), (new, found) = run("model"), run("small")
    assert new_ids[old].tolist() == new.tolist()
    assert torch.allclose(found, cut(expected), atol=1e-5)


@pytest.mark.parametrize("name", ARCHITECTURES | ONLY_TRIMMED)
def test_trimming_drops_only_rows(cli, extended, name):
    if architecture := ONLY_TRIMMED.get(name):
        save(name, architecture, folder_of(NOT_BPE[architecture.tokenizer]), "model")
    else:
        prepared(extended, name)
    cli("model", "trim", "model", "-", "--out=small", input=NEW_TEXT)
    require_only_rows_dropped(name, NEW_TEXT)


@pytest.mark.parametrize("name", TRAINED)
def test_training_changes_no_more_and_the_result_can_be_compared(extended, name):
    old, new = prepared(extended, name)
    models.grow(new, "model", texts=[NEW_TEXT * 3], out="grown", adapter=False, train_tokens=200)
    require_only_rows_changed(name, old, new)
    assert models.check(new, "grown").faults == ()
    (scores,) = models.compare("model", "grown", texts=[NEW_TEXT]).folders
    assert scores.ids_saved > 0


@pytest.mark.parametrize("name", TRAINED)
def test_an_adapter_is_merged_into_the_tensors_under_their_own_names(extended, name):
    torch, (_, new) = module("torch"), prepared(extended, name)
    texts = NEW_TEXT.splitlines()
    models.grow(new, "model", texts=texts, out="grown", adapter=True, train_tokens=400)
    before, after = tensors_in("model"), tensors_in("grown")
    assert after.keys() - before.keys() <= {"lm_head.weight"}
    same_shape = [key for key in before if before[key].shape == after[key].shape]
    changed = [key for key in same_shape if not torch.equal(before[key], after[key])]
    assert changed
    assert [key for key in changed if "vision" in key or before[key].dim() != 2] == []
    assert loaded(name, "grown")(torch.tensor([new.encode(NEW_TEXT)]))[0].isfinite().all()


@pytest.mark.parametrize("name", NOT_TRAINED)
def test_training_that_does_not_suit_the_model_is_refused(cli, extended, name):
    prepared(extended, name)
    message = cli("model", "grow", "model", "-", "--out=grown", input=NEW_TEXT, code=1).stderr
    assert (NOT_TRAINED[name] in message, message.count("\n")) == (True, 1), message
    assert not Path("grown").exists()


@pytest.mark.parametrize("command", [("grow", "model"), ("trim", "model", "-")])
@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_patched_is_refused_in_one_line(cli, extended, name, command):
    architecture, cause = REFUSED[name]
    prepared(extended, name, architecture)
    message = cli("model", *command, "--out=grown", input=NEW_TEXT, code=1).stderr
    assert (cause in message, message.count("\n")) == (True, 1), message
    assert not Path("grown").exists()


def test_a_sentence_transformer_keeps_its_modules_and_its_vectors(cli, extended):
    library = module("sentence_transformers")
    modules = library.sentence_transformer.modules
    prepared(extended, "RobertaModel")
    parts = [modules.Transformer("model"), modules.Pooling(32, "cls"), modules.Dense(32, 8)]
    library.SentenceTransformer(modules=parts).save("encoder")
    cli("model", "grow", "encoder", "--out=grown")
    cli("model", "trim", "encoder", "-", "--out=small", input="Hello")
    before, *after = (
        library.SentenceTransformer(each).encode("Hello").tolist()
        for each in ("encoder", "grown", "small")
    )
    assert (len(before), after) == (8, [before, before])
    message = cli("model", "grow", "encoder", "-", "--out=no", input=NEW_TEXT, code=1).stderr
    assert "is a model of sentence-transformers" in message


def test_a_special_with_no_row_gets_one_and_both_models_are_compared(extended):
    """Gemma 3 1B has one ID more than it has rows."""
    name, (source, _) = "Gemma3ForCausalLM", extended("sentencepiece")
    theirs = module("transformers").AutoTokenizer.from_pretrained(source)
    theirs.add_special_tokens({"additional_special_tokens": ["<image_soft_token>"]})
    theirs.save_pretrained("tokenizer")
    save(name, ARCHITECTURES[name], "tokenizer", "model", rows=32_000)
    store = Store.adopt("a.db", "model")
    assert models.check(Tokenizer.load(store), "model").faults == ()
    store.extend(texts=[NEW_TEXT * 3], add=4)
    tok = Tokenizer.load(store)
    models.grow(tok, "model", texts=[NEW_TEXT * 3], out="grown", train_tokens=200)
    assert len(loaded(name, "grown").get_input_embeddings().weight) == 32_005
    assert (tok.specials["<image_soft_token>"], models.check(tok, "grown").ok) == (32_000, True)
    assert models.compare("model", "grown", texts=[NEW_TEXT]).folders[0].ids_saved > 0


@pytest.mark.parametrize("parts", [1, 2])
def test_pickled_weights_become_safetensors(extended, parts):
    torch, name = module("torch"), "GPT2LMHeadModel"
    old, new = prepared(extended, name)
    shutil.copytree("model", "pickled", ignore=shutil.ignore_patterns("*.safetensors"))
    weights, places = list(loaded(name, "model").state_dict().items()), {}
    for n in range(parts):
        file = f"pytorch_model-{n + 1:05}-of-00002.bin" if parts > 1 else "pytorch_model.bin"
        torch.save(dict(weights[n::parts]), Path("pickled", file))
        places |= dict.fromkeys(dict(weights[n::parts]), file)
    if parts > 1:
        index = {"metadata": {}, "weight_map": places}
        Path("pickled/pytorch_model.bin.index.json").write_text(json.dumps(index))
    torch.save({key: tensor + 1 for key, tensor in weights}, "pickled/pytorch_model_ema.bin")
    options = {"adapter": False, "train_tokens": 200}
    grown = models.grow(new, "pickled", texts=[NEW_TEXT * 3], out="grown", **options)
    assert set(places.values()) <= set(grown.left_out)
    assert not list(Path("grown").glob("*.bin*"))
    require_only_rows_changed(name, old, new)
