"""A tiny tokenizer.json of each kind that can be trimmed. Every run makes the same."""

import json
import math
from collections import Counter
from itertools import combinations

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from tests.profiles.adopted.tiny import KINDS, NEW_TEXT, content_of
from tests.support import PLAYING, STORY

TEXT = PLAYING + STORY + NEW_TEXT
SPECIALS = ["<s>", "<unk>", "</s>"]


def _runs(words):
    """Every character, the commonest longer runs, and one whose characters have no tokens."""
    counts = Counter(word[a:b] for word in words for a, b in combinations(range(len(word) + 1), 2))
    longer = [run for run, _ in counts.most_common() if len(run) > 1][:200]
    return {run: n for run, n in counts.items() if len(run) == 1 or run in longer} | {"ჯო": 1}


def _unigram(byte_fallback=False):
    """The unknown token comes late, so that its ID moves."""
    runs = _runs(["▁" + word for word in TEXT.split()])
    pieces = [(run, math.log(n / 5000)) for run, n in runs.items()]
    pieces += [(f"<0x{byte:02X}>", 0.0) for byte in range(256) if byte_fallback]
    model = models.Unigram([("<s>", 0.0), *pieces, ("<unk>", 0.0)], len(pieces) + 1, byte_fallback)
    whole = tokenizers.Tokenizer(model)
    whole.normalizer = normalizers.NFKC()
    whole.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    whole.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    return whole


def _wordpiece():
    runs = _runs(TEXT.lower().split())
    names = ["<s>", "[unused0]", *(prefix + run for run in runs for prefix in ("", "##")), "<unk>"]
    vocab = {name: id for id, name in enumerate(dict.fromkeys(names))}
    whole = tokenizers.Tokenizer(models.WordPiece(vocab, unk_token="<unk>"))
    whole.normalizer = normalizers.BertNormalizer()
    whole.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    whole.decoder = decoders.WordPiece(cleanup=False)
    return whole


def _marked_bpe(prefix, suffix):
    """Each of the commonest words is merged from its start."""
    letters = sorted(set("".join(TEXT.split())))
    forms = [a + letter + b for letter in letters for a in ("", prefix) for b in ("", suffix)]
    names, merges = ["<s>", "<unk>", *forms], []
    for word, _ in Counter(TEXT.split()).most_common(60):
        left = word[0]
        for at, letter in enumerate(word[1:], 2):
            right = letter + (suffix if at == len(word) else "")
            merges.append((left, prefix + right))
            names.append(left := left + right)
    marks = {"continuing_subword_prefix": prefix} if prefix else {"end_of_word_suffix": suffix}
    vocab = {name: id for id, name in enumerate(dict.fromkeys(names))}
    model = models.BPE(vocab, list(dict.fromkeys(merges)), unk_token="<unk>", **marks)
    whole = tokenizers.Tokenizer(model)
    whole.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    whole.decoder = decoders.WordPiece(cleanup=False) if prefix else decoders.BPEDecoder(suffix)
    return whole


def _with_every_merge():
    """As a conversion from tiktoken or SentencePiece has it: many tokens have several merges."""
    content = json.loads(content_of("llama-bpe"))
    ids = content["model"]["vocab"]
    halves = ([name[:at], name[at:]] for name in ids for at in range(1, len(name)))
    content["model"]["merges"] = [pair for pair in halves if set(pair) <= ids.keys()]
    content["model"]["ignore_merges"] = False
    return content


def _framed(whole):
    whole.add_special_tokens(SPECIALS)
    ends = [(name, whole.token_to_id(name)) for name in ("</s>", "<s>")]
    whole.post_processor = processors.BertProcessing(*ends)
    return json.loads(whole.to_str())


ALL_KINDS = {
    **{kind: lambda kind=kind: json.loads(content_of(kind)) for kind in KINDS},
    "every merge": _with_every_merge,
    "BPE with a prefix": lambda: _framed(_marked_bpe("##", "")),
    "BPE with a suffix": lambda: _framed(_marked_bpe("", "</w>")),
    "Unigram": lambda: _framed(_unigram()),
    "Unigram with bytes": lambda: _framed(_unigram(byte_fallback=True)),
    "WordPiece": lambda: _framed(_wordpiece()),
}
