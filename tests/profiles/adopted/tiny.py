"""Tiny tokenizers of each family, made on the spot by `tokenizers` itself."""

import json
import random
from functools import cache
from pathlib import Path

import tokenizers
from hypothesis import strategies as st

from tests.support import PLAYING, STORY
from tokstage.formats.tokenizer_json import BYTE_LEVEL, name_of_bytes, split_on
from tokstage.profiles.adopted.pipeline import FAMILIES

PATTERNS = {family.in_llama_cpp: patterns[-1] for patterns, family in FAMILIES.items()}
TURNS = "{% for m in messages %}{{ '<|turn|>' + m.role + '\n' + m.content + '</s>' }}{% endfor %}"
TEMPLATE = TURNS + "{% if add_generation_prompt %}{{ '<|turn|>assistant\n' }}{% endif %}"
MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
GPT_2 = BYTE_LEVEL | {"use_regex": True}


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


BYTE_LEVEL_KINDS = {
    **{name: (None, sequence(split_on(each), BYTE_LEVEL)) for name, each in PATTERNS.items()},
    "gpt-2": (None, GPT_2),
    "smollm": (None, sequence({"type": "Digits", "individual_digits": True}, GPT_2)),
    "qwen2": ({"type": "NFC"}, sequence(split_on(PATTERNS["qwen2"]), BYTE_LEVEL)),
}
KINDS = BYTE_LEVEL_KINDS | {
    "llama-2": (
        {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, MARKING]},
        None,
    ),
    "mistral": (None, METASPACE),
    "gemma": (MARKING, None),
    "split-words": (None, METASPACE | {"prepend_scheme": "always", "split": True}),
    "unproven": (None, sequence(split_on(r"\p{N}+"), split_on(r" ?\p{L}+"), BYTE_LEVEL)),
}

NEW_TEXT = (
    "The quokka of the island is in the quarry, and the quokka of the shore is in the sea.\n"
    "\tif self.quota is not None: return self.quota('s', \"of the\") # it's 1999, isn't it?\n"
    "東京の大学と東京の病院。Café de la paix, किताब का नाम.\n"
)
PIECES = [
    *"aAsdrelvſ'’.,/(\"_ \t\n\r\u00a01½é東\u0301\u093e▁",
    "'s",
    "'re",
    " of",
    " the",
    "  ",
    "<s>",
]
hostile = st.lists(st.sampled_from([*PIECES, *NEW_TEXT.split(" "), " quokka"]), max_size=30).map(
    "".join
)


@cache
def content_of(kind):
    normalizer, pre_tokenizer = KINDS[kind]
    is_byte_level = "ByteLevel" in json.dumps(pre_tokenizer)
    content = {"version": "1.0", "added_tokens": [], "normalizer": normalizer}
    model = {"type": "BPE", "vocab": {}, "merges": []}
    learning = pre_tokenizer if is_byte_level else METASPACE | {"split": True}
    learner = tokenizers.Tokenizer.from_str(
        json.dumps(content | {"pre_tokenizer": learning, "model": model})
    )
    alphabet = list(name_of_bytes(bytes(range(256))) if is_byte_level else "qu東京の")
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=len(alphabet) + 70,
        initial_alphabet=alphabet,
        special_tokens=["<s>"],
        show_progress=False,
    )
    learner.train_from_iterator((PLAYING + STORY).splitlines(), trainer)
    content = json.loads(learner.to_str()) | {"pre_tokenizer": pre_tokenizer}
    model = content["model"] | {"ignore_merges": kind in ("llama-bpe", "tekken")}
    decoders = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders += (
        [] if kind == "gemma" else [{"type": "Strip", "content": " ", "start": 1, "stop": 0}]
    )
    content["decoder"] = GPT_2 if is_byte_level else {"type": "Sequence", "decoders": decoders}
    if not is_byte_level:
        names = [*model["vocab"], *(f"<0x{byte:02X}>" for byte in range(256))]
        model |= {"vocab": {name: id for id, name in enumerate(names)}, "byte_fallback": True}
    whole = tokenizers.Tokenizer.from_str(json.dumps(content | {"model": model}))
    whole.add_special_tokens(
        ["</s>", tokenizers.AddedToken("<|turn|>", rstrip=True, normalized=False)]
    )
    whole.add_tokens([tokenizers.AddedToken("<think>", normalized=False)])
    return whole.to_str()


def saved(kind, folder="original", change=lambda content: None):
    """As a model's folder holds it."""
    content, folder = json.loads(content_of(kind)), Path(folder)
    change(content)
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(content))
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def reference(folder, specials_are_text=True):
    theirs = tokenizers.Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    theirs.encode_special_tokens = specials_are_text
    return lambda text: theirs.encode(text, add_special_tokens=False).ids


def answer_of(number):
    """A third of them have the same name."""
    name = "".join(random.Random(number).choices("aeiklnst", k=4)) if number % 3 else "quokka"
    record = {"name": name, "status": ("open", "closed")[number % 2], "count": number}
    return json.dumps(record, indent=2)


def write_chats(path="chats.jsonl", answer=answer_of, records=60, **fields):
    """`fields` go into each answer's message. Where `answer` gives None, there is none."""
    with Path(path).open("w") as file:
        for number in range(records):
            messages = [{"role": "user", "content": f"Describe number {number}."}]
            if (content := answer(number)) is not None:
                messages.append({"role": "assistant", "content": content, **fields})
            print(json.dumps({"messages": messages}), file=file)
    return str(path)
