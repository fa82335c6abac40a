"""`toy/1`: the longest words get tokens. This folder is the whole of a profile."""

from tokstage.text.splitting import WORD_SCHEME
from tokstage.vocabulary.profile import Profile

TOY = Profile(
    "toy/1",
    WORD_SCHEME,
    learners={2: f"{__name__}.parts:LEARNER"},
    exports={"list": f"{__name__}.parts:LIST"},
    validator=f"{__name__}.parts:ToyValidator",
    options=("words",),
)
