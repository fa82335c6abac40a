import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support import BARE, files_here
from tokstage import Store, Tokenizer
from tokstage.errors import OptionError, OutputError, StoreError

machines = st.sampled_from("ab")
corpora = st.lists(
    st.sampled_from(["ox", "yak", "play", "playing", "of the", "é,", "東京.\n"]), min_size=1
)
PROBE = "of the playing yak, ox 東京.\n"


def probe(tok):
    known = {tok.token(id).text for id in range(tok.vocab_size)}
    return "".join(character for character in PROBE if character in known)


class TwoMachines(RuleBasedStateMachine):
    """Two stores share one vocabulary file. Each remembers what every version once meant."""

    @initialize(words=corpora)
    def build(self, words):
        self.folder = Path(tempfile.mkdtemp(dir="."))
        self.file = self.folder / "vocab.jsonl"
        first = Store.build(self.folder / "a.db", texts=[" ".join(words)], words=1)
        first.export(self.file)
        self.stores = {"a": first, "b": Store.import_file(self.folder / "b.db", self.file)}
        self.versions = {"a": {}, "b": {}}
        self.streams = {"a": [], "b": []}

    @rule(
        who=machines,
        words=corpora,
        add=st.integers(0, 300),
        options=st.sampled_from(
            [{}, {"stages": 3}, {"byte_fallback": True}, {"specials": ["<s>"]}]
        ),
    )
    def extend(self, who, words, add, options):
        try:
            self.stores[who].extend(texts=[" ".join(words)] * 2, add=add, **options)
        except OptionError as error:
            assert "too small" in str(error)  # noqa: PT017

    @rule(who=machines)
    def export(self, who):
        before = Tokenizer.load(self.file)
        try:
            self.stores[who].export(self.file)
        except OutputError:
            assert Tokenizer.load(self.file).fingerprint == before.fingerprint
        after = Tokenizer.load(self.file)
        assert all(after.token(id) == before.token(id) for id in range(before.vocab_size))

    @rule(who=machines)
    def import_or_else_rebase(self, who):
        try:
            Store.import_file(self.stores[who], self.file)
        except StoreError:
            self.rebase(who)
        self.stores[who].export(shutil.copy(self.file, self.folder / "holds-all.jsonl"))

    @rule(who=machines)
    def rebase(self, who):
        place = Path(tempfile.mkdtemp(dir=self.folder))
        new = self.stores[who].rebase(self.file, out=place / "new.db", remap=place / "map.npy")
        remap = np.load(place / "map.npy")
        assert len(set(remap)) == len(remap) == self.stores[who].info().vocab_size
        assert [u[:3] for u in new.top(99)] == [u[:3] for u in self.stores[who].top(99)]
        self.streams[who] = [(remap[ids].tolist(), text) for ids, text in self.streams[who]]
        self.stores[who], self.versions[who] = new, {}

    @invariant()
    def no_id_changes_meaning(self):
        for who, store in self.stores.items():
            tok = Tokenizer.load(store)
            if tok.version not in self.versions[who]:
                tokens = list(map(tok.token, range(tok.vocab_size)))
                self.versions[who][tok.version] = tokens, probe(tok), tok.encode(probe(tok))
                every_id = list(range(tok.vocab_size))
                self.streams[who] += [
                    (ids, tok.decode(ids)) for ids in (every_id, tok.encode(probe(tok)))
                ]
            for version, (tokens, text, ids) in self.versions[who].items():
                assert [tok.token(token.id) for token in tokens] == tokens
                assert Tokenizer.load(store, at=version).encode(text) == ids
            assert all(tok.decode(ids) == text for ids, text in self.streams[who])

    def teardown(self):
        assert not any(store.verify() for store in getattr(self, "stores", {}).values())


TestTwoMachines = pytest.mark.slow(TwoMachines.TestCase)
TestTwoMachines.settings = settings(max_examples=15, stateful_step_count=12)


@pytest.fixture
def apart(cli, store):
    """`store` and theirs.jsonl, each extended by one different special."""
    theirs = Store.open(shutil.copy(store, "theirs.db"))
    store.extend(specials=["<ours>"])
    theirs.extend(specials=["<theirs>"])
    theirs.export("theirs.jsonl")
    return theirs


def test_copies_that_grew_apart_refuse_import_and_export(cli, store, apart):
    assert store.info().vocab_size == apart.info().vocab_size
    assert store.info().fingerprint != apart.info().fingerprint
    before = files_here()
    message = cli("db", "import", "theirs.jsonl", code=1).stderr
    assert f"after version 1 ({store.info(at=1).fingerprint[:12]})" in message
    assert "db rebase" in message
    assert "tokens that this store lacks" in cli("db", "export", "theirs.jsonl", code=1).stderr
    assert files_here() == before


def test_rebase_keeps_their_ids_and_our_counts_and_overwrites_nothing(cli, store, apart):
    size = apart.info().vocab_size
    cli("db", "rebase", "theirs.jsonl", "--out=new.db", "--remap=map.npy")
    assert np.load("map.npy").tolist() == [*range(size - 1), size]
    assert Tokenizer.load("new.db", at=2).fingerprint == apart.info().fingerprint
    assert Store.open("new.db").top() == store.top()
    before = files_here()
    for out, remap in (("new.db", "other.npy"), ("other.db", "map.npy"), ("tokstage.db", "m.npy")):
        result = cli("db", "rebase", "theirs.jsonl", "--out", out, "--remap", remap, code=1)
        assert "already exists" in result.stderr
    assert files_here() == before


def test_import_compares_tokens_not_version_numbers(cli, store):
    theirs = Store.open(shutil.copy(store, "theirs.db"))
    store.extend(add=1, name="next")
    store.extend(add=1)
    theirs.extend(add=5, name="next")
    cli("db", "import", "theirs.db")
    assert (store.info().version, store.info().fingerprint) == (4, theirs.info().fingerprint)
    assert "already has" in cli("db", "import", "theirs.db", "--at=1").stderr
    assert "partial" in cli("db", "extend", "--add=1").stderr


def test_export_neither_shortens_a_file_nor_changes_its_format(cli, store):
    store.extend(add=1)
    cli("db", "export", "a.jsonl")
    before = files_here()
    assert "at this version" in cli("db", "export", "a.jsonl", "--at=1", code=1).stderr
    assert (
        "format tokstage" in cli("db", "export", "a.jsonl", "--format=huggingface", code=1).stderr
    )
    assert files_here() == before


def test_export_never_overwrites_what_is_not_a_vocabulary_file(cli, store):
    Path("notes.txt").write_text("mine")
    before = files_here()
    assert "not a sound vocabulary file" in cli("db", "export", "notes.txt", code=1).stderr
    assert "is a database" in cli("db", "export", "tokstage.db", code=1).stderr
    assert "--format must be" in cli("db", "export", "a", "--format=xml", code=2).stderr
    assert files_here() == before


def test_an_export_keeps_the_versions_that_the_file_has(store):
    theirs = Store.open(shutil.copy(store, "theirs.db"))
    pinned = theirs.extend(add=1, name="pinned").fingerprint
    theirs.export("v.jsonl")
    published = Path("v.jsonl").read_bytes()
    store.extend(add=3)
    store.export("v.jsonl")
    assert Path("v.jsonl").read_bytes().startswith(published)
    assert Tokenizer.load("v.jsonl", at="pinned").fingerprint == pinned
    assert Tokenizer.load("v.jsonl").fingerprint == store.info().fingerprint


def test_the_size_last_asked_for_outlasts_a_rebase_and_an_import():
    ours = Store.build("ours.db", texts=["ox yak"], vocab_size=40, **BARE)
    Store.build("theirs.db", texts=["elk"], **BARE)
    joined = ours.rebase("theirs.db", out="joined.db", remap="map.npy")
    Store.import_file("ahead.db", ours).extend(specials=["<s>"])
    for store in (joined, Store.import_file(ours, "ahead.db")):
        assert (
            store.extend(texts=[" ".join(a + b for a in "oxyak" for b in "oxyakel")]).vocab_size
            == 40
        )
