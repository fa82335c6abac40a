"""A grown model reaches llama.cpp through its converter, by the manual's route."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.profiles.adopted.tiny import NEW_TEXT, saved
from tests.stacks.architectures import TEXT, Architecture, save
from tests.stacks.originals import SOURCES, as_converted_for_the_hub, folder_of
from tests.stacks.programs import installed, llama_server, module, tiny_llama
from tests.support import in_the_manual
from tokstage import Store, Tokenizer, models

pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")

SAID = "A " + NEW_TEXT + "తెలుగు భాష చాలా అందమైన భాష"
SHAPE = TEXT | {"hidden_size": 64, "head_dim": 16, "initializer_range": 0.3}

FAMILIES = {
    "Mistral": ("MistralForCausalLM", Architecture("sentencepiece", SHAPE)),
    "Gemma 2": (
        "Gemma2ForCausalLM",
        Architecture("sentencepiece", SHAPE | {"query_pre_attn_scalar": 16}),
    ),
    "Gemma 3": (
        "Gemma3ForCausalLM",
        Architecture(
            "sentencepiece", SHAPE | {"query_pre_attn_scalar": 16, "num_hidden_layers": 6}
        ),
    ),
    "Llama": ("LlamaForCausalLM", Architecture("sentencepiece", SHAPE)),
    "Phi-3": ("Phi3ForCausalLM", Architecture("sentencepiece", SHAPE)),
    "Phi-4": ("Phi3ForCausalLM", Architecture("gpt2", SHAPE)),
    "Qwen 3": ("Qwen3ForCausalLM", Architecture("smollm2", SHAPE | {"tie_word_embeddings": True})),
    "GPT-2": (
        "GPT2LMHeadModel",
        Architecture("gpt2", {"n_embd": 64, "n_layer": 1, "n_head": 4, "n_ctx": 1024}),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_manuals_route_gives_a_model_that_predicts_as_in_transformers(family):
    name, architecture = FAMILIES[family]
    source = installed("llama.cpp's source", "llama.cpp-source")
    if architecture.tokenizer == "sentencepiece":
        as_converted_for_the_hub("tokenizer")
    else:
        shutil.copytree(folder_of(SOURCES[architecture.tokenizer](None)), "tokenizer")
        config = Path("tokenizer/tokenizer_config.json")
        config.write_text(
            json.dumps(json.loads(config.read_text()) | {"tokenizer_class": "GPT2Tokenizer"})
        )
    save(name, architecture, "tokenizer", "original")
    store = Store.adopt("tokstage.db", "original")
    store.extend(texts=[SAID * 3, SAID], add=60)
    tok = Tokenizer.load(store)
    models.grow(tok, "original", texts=[SAID * 3], out="grown", train_tokens=200)
    if family == "Llama":  # as many fine-tuned ones come
        Path("original/tokenizer.model").unlink()

    route = in_the_manual("model-folders.md", "sh", "convert_hf_to_gguf.py")
    Path("llama.cpp").symlink_to(source)
    script = f'PATH="{Path(sys.executable).parent}:$PATH"\n{route}'
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-1500:]

    ids = tok.encode(SAID)
    model = getattr(module("transformers"), name).from_pretrained("grown")
    expected = model(module("torch").tensor([ids])).logits[0, -1].log_softmax(-1)
    with llama_server("model.gguf") as post:
        theirs = post("tokenize", content=SAID)["tokens"]
        assert post("detokenize", tokens=ids)["content"].lstrip(" ") == SAID
        (found,) = post("completion", prompt=ids, n_predict=1, n_probs=5, temperature=0)[
            "completion_probabilities"
        ]
    assert tok.decode(theirs) == SAID
    assert len(theirs) < len(tok.original_ids(ids))
    for each in found["top_logprobs"]:
        assert each["logprob"] == pytest.approx(expected[each["id"]].item(), abs=0.05)


def test_one_part_of_a_split_file_is_refused(cli):
    store = Store.adopt("tokstage.db", saved("llama-bpe"))
    tiny_llama(store.info().vocab_size).save_pretrained("model")
    store.export("whole.gguf", format="gguf", model="model")
    split = installed("llama.cpp", "llama.cpp/bin/llama-gguf-split")
    subprocess.run([split, "--split-max-tensors", "6", "whole.gguf", "part"], check=True)
    first, export = "part-00001-of-00002.gguf", ["db", "export", "a.gguf", "--format=gguf"]
    assert "llama-gguf-split --merge" in cli(*export, "--model", first, code=1).stderr
    assert not Path("a.gguf").exists()
    subprocess.run([split, "--merge", first, "joined.gguf"], check=True)
    cli(*export, "--model=joined.gguf")
    with llama_server("a.gguf") as post:
        assert post("tokenize", content="we play")["tokens"] == Tokenizer.load(store).encode(
            "we play"
        )


@pytest.mark.parametrize("is_normalized", [False, True])
def test_added_tokens_of_spaces_are_printed_as_spaces(is_normalized):
    def like_gemma_3(content):
        ids, flags = content["model"]["vocab"], {"special": False, "normalized": is_normalized}
        for half in ("▁", "▁▁"):
            ids[half * 2] = len(ids)
            content["model"]["merges"].append([half, half])
            content["added_tokens"].append(
                content["added_tokens"][0] | flags | {"content": half * 2}
            )

    store = Store.adopt("a.db", saved("gemma", change=like_gemma_3))
    tok, text = Tokenizer.load(store), "we\n    play\n  you"
    tiny_llama(tok.vocab_size).save_pretrained("model")
    store.export("a.gguf", format="gguf", model="model")
    with llama_server("a.gguf") as post:
        assert post("detokenize", tokens=tok.encode(text))["content"] == text
        assert post("tokenize", content=text)["tokens"] == tok.encode(text)
