"""Profiles: the rules that split text into units."""

from tokstage.errors import OptionError
from tokstage.text.exact import EXACT
from tokstage.text.mse_glm import MSE_GLM
from tokstage.text.profile import Profile

PROFILES = {profile.name: profile for profile in (EXACT, MSE_GLM)}


def profile_named(name: str) -> Profile:
    """Takes a name with or without its revision: `exact` or `exact/1`."""
    for profile in PROFILES.values():
        if name in (profile.name, profile.family):
            return profile
    known = " or ".join(profile.family for profile in PROFILES.values())
    raise OptionError(f"There is no profile {name!r}. Choose {known}.")
