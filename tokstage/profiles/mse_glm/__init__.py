"""`mse-glm/1`: the lossy rules of MSE-GLM's tokenizer, ID for ID."""

from tokstage.profiles.mse_glm.tokens import SCHEME
from tokstage.vocabulary.profile import Profile

MSE_GLM = Profile(
    "mse-glm/1",
    SCHEME,
    learners={2: "tokstage.learn.ranking:LEARNER"},
    exports={"mse-glm": f"{__name__}.json_file:EXPORT"},
    validator=f"{__name__}.tokens:MseGlmValidator",
    options=("words",),
    defaults={"byte_fallback": False, "min_count": 1, "allow_secrets": True},
)
