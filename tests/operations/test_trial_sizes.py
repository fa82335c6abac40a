"""What a dry run says of other sizes, and phrases chosen by what they cost a model."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.profiles.adopted.tiny import NEW_TEXT, saved
from tests.support import STORY
from tokstage import Store, Tokenizer
from tokstage.errors import OptionError

TEXTS = [NEW_TEXT * 6, STORY + NEW_TEXT * 5]


def test_a_dry_run_gives_what_each_size_would_save_and_train(cli):
    old = Tokenizer.load(Store.adopt("tokstage.db", saved("smollm")))
    for name, text in zip("ab", TEXTS, strict=True):
        Path(name).write_text(text)
    command = "db", "extend", "a", "b", "--add=12", "--dry-run"
    sizes = json.loads(cli(*command, "--json").stdout)["sizes"]
    assert [each["added"] for each in sizes] == [3, 6, 12, 24]
    for added, share, trainable in map(dict.values, sizes):
        store = Store.open(shutil.copy("tokstage.db", f"{added}.db"))
        store.extend(["a", "b"], add=added)
        uses = Counter(id for text in TEXTS for id in Tokenizer.load(store).encode(text))
        assert share == pytest.approx(1 - uses.total() / sum(len(old.encode(t)) for t in TEXTS))
        assert trainable == sum(id >= old.vocab_size and n >= 20 for id, n in uses.items())
    assert 0 < trainable < added
    assert f"       24  {share:.1%}" in cli(*command).stdout


def phrases_with(frequencies, lines):
    store = Store.adopt(f"{id(frequencies)}.db", saved("smollm"))
    texts = ["\n".join(lines) + f"\n{number}" for number in range(3)]
    store.extend(tokens=[" ox", " cat", " hen", " elk", " yak"])
    return [
        t.text
        for t in store.extend(texts=texts, add=1, frequencies=frequencies, dry_run=True).tokens
    ]


def test_a_phrase_that_is_common_everywhere_gives_way():
    def common(texts):
        return [1 if text == " ox cat" else 0 for text in texts]

    lines = ["1 ox cat"] * 12 + ["1 hen elk"] * 8
    assert (phrases_with(None, lines), phrases_with(common, lines)) == ([" ox cat"], [" hen elk"])


def test_a_phrase_that_its_first_word_does_not_foretell_gives_way():
    def rare(texts):
        return [0] * len(texts)

    lines = ["1 ox cat"] * 10 + ["1 ox 2"] * 200 + ["1 hen elk"] * 8
    assert (phrases_with(None, lines), phrases_with(rare, lines)) == ([" ox cat"], [" hen elk"])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mistral", {}),
        ("smollm", {"stages": 2}),
        ("smollm", {"texts": None}),
        ("smollm", {"add": None, "stages": 3}),
    ],
)
def test_costs_that_could_not_be_weighed_are_refused(kind, options):
    store = Store.adopt("a.db", saved(kind))
    with pytest.raises(OptionError, match="--model chooses among phrases"):
        store.extend(**{"texts": TEXTS, "add": 9, "frequencies": list} | options)
