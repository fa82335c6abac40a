"""The profiles that this release knows. To add one, list it in `PROFILES`."""

from collections.abc import Callable

from tokstage.errors import OptionError
from tokstage.profiles.adopted import ADOPTED
from tokstage.profiles.exact import EXACT
from tokstage.profiles.literal import LITERAL
from tokstage.profiles.mse_glm import MSE_GLM
from tokstage.vocabulary.profile import Profile

PROFILES = {profile.name: profile for profile in (LITERAL, EXACT, MSE_GLM, ADOPTED)}
DEFAULT_PROFILE = EXACT.family
FOREIGN_PARSER = "tokstage.profiles.mse_glm.json_file:parse"
"""Reads the one format of another program that tokstage takes for a vocabulary file."""
ADOPTER = "tokstage.profiles.adopted.adopting:adopt_source"
"""Makes a pretrained model's tokenizer into a vocabulary."""


def profile_named(name: str) -> Profile:
    """Takes a name with or without its revision: `exact` or `exact/1`."""
    for profile in PROFILES.values():
        if name in (profile.name, profile.family):
            return profile
    raise OptionError(f"There is no profile {name!r}. Choose {families(lambda _: True)}.")


def families(is_fit: Callable[[Profile], object], separator: str = " or ") -> str:
    """The profiles that can be built and would do, for a message."""
    built = (profile for profile in PROFILES.values() if profile.can_be_built)
    return separator.join(profile.family for profile in built if is_fit(profile))
