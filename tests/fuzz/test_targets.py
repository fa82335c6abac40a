import random

import pytest

from tests.fuzz.targets import SEEDS


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_each_target_holds_on_its_seeds_and_on_damaged_ones(target):
    """The targets make the assertions."""
    draw = random.Random(0)
    for seed in SEEDS[target]:
        target(seed)
        for _ in range(20):
            at = draw.randrange(len(seed))
            target(seed[:at] + draw.randbytes(draw.randrange(3)) + seed[at + 1 :])
