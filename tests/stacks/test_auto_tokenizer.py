"""In transformers 4.57 and 5, `AutoTokenizer` treats a grown folder as it does the source."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.profiles.adopted.tiny import NEW_TEXT
from tests.stacks.originals import SOURCES, TEMPLATE, as_converted_for_the_hub, folder_of
from tests.stacks.programs import installed, run
from tokstage import Store, Tokenizer, models

pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")

READ = """
import json, sys
from transformers import AutoTokenizer
texts, found = json.load(sys.stdin), []
chat = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, texts)]
for t in map(AutoTokenizer.from_pretrained, sys.argv[1:]):
    names = "padding_side truncation_side model_max_length special_tokens_map chat_template"
    settings = {name: getattr(t, name) for name in names.split()}
    settings |= {"inputs": sorted(t("a")), "specials": sorted(t.all_special_ids)}
    rows = [*t(texts)["input_ids"], t(*texts[:2])["input_ids"]]
    rows += [t.apply_chat_template(chat, return_dict=False)] if t.chat_template else []
    found.append([settings, rows, [t.decode(ids) for ids in rows]])
print(json.dumps(found))
"""
TEXTS = [NEW_TEXT, " the quokka of the island", "తెలుగు భాష</s>and <s> so", "Hello"]
LLAMA = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
LLAMA |= {"unk_token": "<unk>", "add_bos_token": True, "chat_template": TEMPLATE}
BYTE_LLAMA = {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True, "unk_token": None}
BYTE_LLAMA |= {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "legacy": True}
MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
GEMMA = {"tokenizer_class": "GemmaTokenizer", "pad_token": "<unk>", "mask_token": "<unk>"}
AT_SPACES = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"}
AT_SPACES["invert"] = False

# The tokenizer, the model's type, and what it has in tokenizer_config.json and tokenizer.json.
FAMILIES = {
    "GPT-2": ("gpt2", "gpt2", None, {}),
    "SmolLM2": ("smollm2", "llama", None, {}),
    "Pythia": ("pythia", "gpt_neox", None, {}),
    "RoBERTa": ("roberta", "roberta", None, {}),
    "Llama 2": ("sentencepiece, legacy", "llama", LLAMA, {}),
    "Mistral": (
        "sentencepiece",
        "mistral",
        LLAMA | {"add_prefix_space": True, "legacy": False},
        {},
    ),
    "Gemma": (
        "sentencepiece",
        "gemma2",
        LLAMA | GEMMA,
        {"normalizer": MARKING, "pre_tokenizer": AT_SPACES},
    ),
    "DeepSeek": ("smollm2", "deepseek_v3", BYTE_LLAMA, {}),
}


def prepared(family):
    name, kind, config, changes = FAMILIES[family]
    installed("the real tokenizers", "makers")
    if name.startswith("sentencepiece"):
        as_converted_for_the_hub("model", legacy=name.endswith("legacy"))
    else:
        source = folder_of(SOURCES[name](Path("original")))
        shutil.copytree(source, "model", ignore=shutil.ignore_patterns("*.safetensors", "*.md"))
    if config:
        Path("model/tokenizer_config.json").write_text(json.dumps(config))
        Path("model/special_tokens_map.json").unlink(missing_ok=True)
    file = Path("model/tokenizer.json")
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))
    store = Store.adopt("a.db", "model")
    size = store.info().vocab_size
    Path("model/config.json").write_text(json.dumps({"model_type": kind, "vocab_size": size}))
    save_file({"embed_tokens.weight": np.ones((size, 2), "f4")}, "model/model.safetensors")
    return store


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_new_ids_differ(family):
    store, folders = prepared(family), ["model", "merges", "phrases"]
    for stages, out in enumerate(folders[1:], 2):
        store.extend(texts=[" ".join(TEXTS) * 3, NEW_TEXT], add=15, stages=stages)
        models.grow(Tokenizer.load(store), "model", out=out)
    tok = Tokenizer.load(store)
    pythons = [
        installed(venv, f"{venv}/bin/python") for venv in ("transformers-4", "transformers-5")
    ]
    for python in pythons:
        (settings, rows, texts), *grown = run([python, "-c", READ, *folders], TEXTS)
        sizes = [sum(map(len, rows))]
        for out, (new_settings, new_rows, new_texts) in zip(folders[1:], grown, strict=True):
            if (family, out, python) == ("Pythia", "phrases", pythons[0]):
                # Its class has this default only in 5, and the generic class is told of it.
                settings["special_tokens_map"]["pad_token"] = "<|padding|>"
                settings["specials"].append(1)
            assert (new_settings, new_texts) == (settings, texts), python
            assert list(map(tok.original_ids, new_rows)) == rows, python
            sizes.append(sum(map(len, new_rows)))
        assert sizes[0] > sizes[1] > sizes[2]
