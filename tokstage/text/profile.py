"""The profiles. Each is declared here, and nothing else asks which one it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokstage.errors import OptionError
from tokstage.options import SHAPES, STEERING
from tokstage.text import adopted, exact, literal, mse_glm
from tokstage.text.scheme import Scheme

Reference = str
"""`module:name` for `pkgutil.resolve_name`, so that encoding never imports a learner."""


@dataclass(frozen=True)
class Profile:
    name: str
    """With its revision, as stores and files hold it."""
    scheme: Scheme
    rules: Reference
    """The `TokenRules` that say which tokens are valid."""
    learners: Mapping[int, Reference] = field(compare=False)
    """A `Learner` for each number of stages that it can have. The first is the default."""
    exports: Mapping[str, Reference] = field(compare=False)
    """An `Export` for each `--format`, beside the vocabulary file that every profile has."""
    options: tuple[str, ...] = ()
    """Those of `PROFILE_OPTIONS` that it honours."""
    remembered: tuple[str, ...] = ()
    """The options that a store keeps for its extensions."""
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Where its own differ from those of `Growth`."""
    advice: str = ""
    """A line for the summary of a build."""
    vocabulary: Reference = "tokstage.vocabulary.vocabulary:Vocabulary"
    """The class that says what its tokens write."""

    @property
    def family(self) -> str:
        """The name without its revision."""
        return self.name.partition("/")[0]

    @property
    def default_stages(self) -> int:
        return next(iter(self.learners))


LITERAL = Profile(
    "literal/1",
    literal.SCHEME,
    rules="tokstage.vocabulary.rules:LiteralRules",
    learners={
        3: "tokstage.learn.literal.learner:LEARNER",
        2: "tokstage.learn.literal.learner:LEARNER",
    },
    exports={
        "transformers": "tokstage.formats.hugging_face.literal:FOLDER",
        "huggingface": "tokstage.formats.hugging_face.literal:FILE",
        "gguf": "tokstage.formats.gguf.literal:EXPORT",
    },
    options=("byte_fallback", "specials", "min_documents", *SHAPES, *STEERING),
    remembered=(*SHAPES, "min_count", "min_documents", *STEERING),
    vocabulary="tokstage.vocabulary.strings:StringVocabulary",
)
EXACT = Profile(
    "exact/1",
    exact.SCHEME,
    rules="tokstage.vocabulary.rules:TokenRules",
    learners={
        2: "tokstage.learn.stage2:LEARNER",
        3: "tokstage.learn.three_stages:LEARNER",
    },
    exports={
        "transformers": "tokstage.formats.hugging_face.exact:FOLDER",
        "huggingface": "tokstage.formats.hugging_face.exact:FILE",
    },
    options=("byte_fallback", "specials", "words", *STEERING),
    remembered=("min_count", *STEERING),
    advice="For a new model, use --profile literal: it spends fewer IDs and runs in any stack.",
)
MSE_GLM = Profile(
    "mse-glm/1",
    mse_glm.SCHEME,
    rules="tokstage.vocabulary.rules:MseGlmRules",
    learners={2: "tokstage.learn.stage2:LEARNER"},
    exports={"mse-glm": "tokstage.formats.mse_glm_json:EXPORT"},
    options=("words",),
    defaults={"byte_fallback": False, "min_count": 1, "allow_secrets": True},
)
ADOPTED = Profile(
    "adopted/1",
    adopted.SCHEME,
    rules="tokstage.vocabulary.adopted_rules:AdoptedRules",
    learners={
        2: "tokstage.learn.adopted.learner:LEARNER",
        3: "tokstage.learn.adopted.learner:LEARNER",
    },
    exports={
        "transformers": "tokstage.formats.hugging_face.adopted:FOLDER",
        "huggingface": "tokstage.formats.hugging_face.adopted:FILE",
        "gguf": "tokstage.formats.gguf.adopted:EXPORT",
    },
    options=("specials", "min_documents", *STEERING),
    remembered=("min_count", "min_documents", *STEERING),
    vocabulary="tokstage.vocabulary.adopted:AdoptedVocabulary",
)
PROFILES = {profile.name: profile for profile in (LITERAL, EXACT, MSE_GLM, ADOPTED)}


def profile_named(name: str) -> Profile:
    """Takes a name with or without its revision: `exact` or `exact/1`."""
    for profile in PROFILES.values():
        if name in (profile.name, profile.family):
            return profile
    raise OptionError(f"There is no profile {name!r}. Choose {families(lambda _: True)}.")


def families(is_fit: Callable[[Profile], object]) -> str:
    """The profiles that can be built and would do, for a message."""
    built = (profile for profile in PROFILES.values() if not profile.scheme.borrowed)
    return " or ".join(profile.family for profile in built if is_fit(profile))
