"""Real tokenizers: from Hugging Face, or converted from the packages of their makers."""

import json
import subprocess
from importlib import import_module
from pathlib import Path

from tests.stacks.programs import installed, module

LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role + ': ' + m.content + eos_token }}{% endfor %}"
)


def of_maker(path):
    return installed("llama-models and mistral-common", "makers") / path


def from_ranks(file, pattern):
    converter = import_module("transformers.convert_slow_tokenizer").TikTokenConverter
    return converter(str(file), pattern=pattern).converted()


def with_specials(backend, specials, bos):
    backend.add_special_tokens(specials)
    return module("transformers").PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token=specials[bos], eos_token=specials[bos + 1]
    )


def llama_3():
    specials = ["<|begin_of_text|>", "<|end_of_text|>", *(f"<|extra_{n}|>" for n in range(254))]
    file = of_maker("llama_models/llama3/tokenizer.model")
    return with_specials(from_ranks(file, LLAMA_3), specials, 0)


def tekken():
    file = of_maker("mistral_common/data/tekken_240911.json")
    content = json.loads(file.read_bytes())
    config, specials = content["config"], ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]
    specials += [f"<SPECIAL_{n}>" for n in range(5, config["default_num_special_tokens"])]
    ranks = content["vocab"][: config["default_vocab_size"] - len(specials)]
    Path("ranks").write_text("".join(f"{each['token_bytes']} {each['rank']}\n" for each in ranks))
    ours = json.loads(from_ranks(Path("ranks").resolve(), config["pattern"]).to_str())
    names = [*specials, *sorted(ours["model"]["vocab"], key=ours["model"]["vocab"].get)]
    ours["model"]["vocab"] = {name: id for id, name in enumerate(names)}
    return with_specials(module("tokenizers").Tokenizer.from_str(json.dumps(ours)), specials, 1)


def sentencepiece():
    Path("spm").mkdir(exist_ok=True)
    Path("spm/tokenizer.model").write_bytes(
        of_maker("mistral_common/data/tokenizer.model.v1").read_bytes()
    )
    return module("transformers").LlamaTokenizer.from_pretrained("spm")


def as_converted_for_the_hub(folder, legacy=False):
    """Mistral's tokenizer, as transformers 4 wrote those of Llama 2 and Mistral."""
    code = "import sys, transformers; _, file, folder, legacy = sys.argv; "
    code += (
        "t = transformers.LlamaTokenizerFast(file, legacy=bool(legacy), add_prefix_space=True); "
    )
    code += "t.save_pretrained(folder)"
    file = of_maker("mistral_common/data/tokenizer.model.v1")
    python = installed("transformers 4", "transformers-4/bin/python")
    subprocess.run([python, "-c", code, file, folder, "legacy" if legacy else ""], check=True)
    return Path(folder)


def saved(make, folder):
    tokenizer = make()
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    return str(folder)


def folder_of(source):
    """Of a tokenizer's files."""
    if Path(source).is_dir():
        return Path(source)
    patterns = ["*token*", "vocab.json", "merges.txt", "config.json"]
    return Path(module("huggingface_hub").snapshot_download(source, allow_patterns=patterns))


NOT_BPE = {
    "bert": "google-bert/bert-base-uncased",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
}
SOURCES = {
    "gpt2": lambda folder: "openai-community/gpt2",
    "smollm2": lambda folder: "HuggingFaceTB/SmolLM2-135M-Instruct",
    "pythia": lambda folder: "EleutherAI/pythia-70m",
    "roberta": lambda folder: "FacebookAI/roberta-base",
    "llama3": lambda folder: saved(llama_3, folder),
    "tekken": lambda folder: saved(tekken, folder),
    "sentencepiece": lambda folder: saved(sentencepiece, folder),
}
