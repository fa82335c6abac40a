"""A profile is declared in one place, and an engine follows only a scheme that it knows."""

from dataclasses import replace
from pkgutil import resolve_name

import pytest

from tests.profiles.toy import TOY
from tests.support import vocabulary_of
from tokstage import Store, Tokenizer, write_shards
from tokstage.engine import current_engine
from tokstage.engine.codec import Codec
from tokstage.errors import OptionError, VocabularyError
from tokstage.formats.export import Export
from tokstage.learn.learner import Learner
from tokstage.profiles.exact import EXACT
from tokstage.profiles.registry import PROFILES
from tokstage.text.splitting import WORD_SCHEME
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.validation import Validator


def test_a_new_profile_builds_encodes_extends_and_exports(cli, engine, monkeypatch, tmp_path):
    monkeypatch.setitem(PROFILES, TOY.name, TOY)  # its one registration
    cli("db", "build", "-", "--profile=toy", "--words=1", input="ox ox ox elephant")
    store = Store.open("tokstage.db")
    store.extend(texts=["giraffe"], words=2)
    tok = Tokenizer.load(store)
    ids = tok.encode("giraffe elephant")
    assert (tok.profile, len(ids), tok.decode(ids)) == ("toy/1", 2, "giraffe elephant")

    shards = write_shards(tok, texts=["giraffe elephant"], out="shards")
    assert [each.tolist() for each in shards.documents()] == [ids]

    cli("db", "export", "words.txt", "--format=list")
    assert (tmp_path / "words.txt").read_text() == "elephant giraffe"
    with pytest.raises(OptionError, match="--byte-fallback cannot apply"):
        store.extend(byte_fallback=True)
    store.export("toy.jsonl")
    assert Store.import_file("copy.db", "toy.jsonl").verify() == []
    file = tmp_path / "toy.jsonl"
    file.write_text(file.read_text().replace('"word"', '"piece"'))
    with pytest.raises(VocabularyError, match="is a piece, which the profile toy does not have"):
        Tokenizer.load(file)


def test_an_engine_refuses_a_scheme_that_it_does_not_know(engine):
    scheme = replace(WORD_SCHEME, name="later")
    vocabulary = replace(vocabulary_of("ox"), profile=replace(EXACT, scheme=scheme))
    for make in (
        lambda: current_engine().counter(scheme),
        lambda: current_engine().encoder(vocabulary, print),
        lambda: current_engine().decoder(vocabulary),
    ):
        with pytest.raises(ValueError, match="does not know the scheme 'later'"):
            make()


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_all_that_a_profile_names_exists(profile):
    assert issubclass(resolve_name(profile.validator), Validator)
    assert issubclass(resolve_name(profile.vocabulary), Vocabulary)
    assert issubclass(resolve_name(profile.codec), Codec)
    assert all(isinstance(resolve_name(name), Learner) for name in profile.learners.values())
    assert all(isinstance(resolve_name(name), Export) for name in profile.exports.values())
