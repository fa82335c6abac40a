import random

import pytest

from tests.fuzz import targets
from tests.fuzz.targets import SEEDS
from tokstage.errors import VocabularyError
from tokstage.formats import vocabulary_file
from tokstage.profiles.mse_glm import json_file


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_each_target_holds_on_its_seeds_and_on_damaged_ones(target):
    """The targets make the assertions."""
    draw = random.Random(0)
    for seed in SEEDS[target]:
        target(seed)
        for _ in range(20):
            at = draw.randrange(len(seed))
            target(seed[:at] + draw.randbytes(draw.randrange(3)) + seed[at + 1 :])


@pytest.mark.parametrize(
    ("target", "format"),
    [(targets.vocabulary_lines, vocabulary_file), (targets.mse_glm, json_file)],
)
def test_a_parser_target_fails_if_its_own_output_is_refused(monkeypatch, target, format):
    monkeypatch.setattr(format, "serialize", lambda *_: b"{")
    with pytest.raises(VocabularyError):
        target(SEEDS[target][0])
