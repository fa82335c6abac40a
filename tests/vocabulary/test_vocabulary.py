import hashlib
import json

import pytest

from tests.support import vocabulary_of
from tokstage.errors import VocabularyError
from tokstage.profiles.exact import EXACT
from tokstage.vocabulary import Vocabulary


def test_the_fingerprint_hashes_the_documented_bytes():
    documented = (
        '["exact/1",2,["special","special","special","special","special","char","char","word"],'
        '["<PAD>","<UNK>","<BOS>","<EOS>","<WORD_BOUND>","o","x","ox"]]'
    )
    assert (
        vocabulary_of("ox").version.fingerprint == hashlib.sha256(documented.encode()).hexdigest()
    )


def test_vocabularies_of_the_same_shape_have_different_fingerprints():
    assert vocabulary_of("ox").version.fingerprint != vocabulary_of("ab").version.fingerprint


def test_a_version_is_found_by_number_name_or_fingerprint():
    first = vocabulary_of("ox")
    second = first.extended([("char", "y")], 2, "more")
    for ref in (1, "1", first.version.fingerprint[:6], first.version.fingerprint.upper()):
        assert second.at(ref) == first
    assert second.at("more") == second.at(None) == second
    for ref in (0, 3, -1, "less", first.version.fingerprint[:3]):
        with pytest.raises(VocabularyError, match="no version"):
            second.at(ref)


def test_every_character_is_written_for_the_fingerprint_as_the_manual_says():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
    canonical = json.dumps(
        ["exact/1", 2, ["piece"], [text]], ensure_ascii=False, separators=(",", ":")
    )
    vocabulary = Vocabulary(EXACT).extended([("piece", text)], 2)
    assert vocabulary.version.fingerprint == hashlib.sha256(canonical.encode()).hexdigest()
