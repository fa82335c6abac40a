"""What a profile declares. Each is a folder under `profiles/`, and other code asks only this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokstage.text.splitting import Scheme

Reference = str
"""`module:name` for `pkgutil.resolve_name`, so that encoding never imports a learner."""


@dataclass(frozen=True)
class Profile:
    name: str
    """With its revision, as stores and files hold it."""
    scheme: Scheme
    learners: Mapping[int, Reference] = field(compare=False)
    """A `Learner` for each number of stages that it can have. The first is the default."""
    exports: Mapping[str, Reference] = field(compare=False)
    """An `Export` for each `--format`, beside the vocabulary file that every profile has."""
    vocabulary: Reference = "tokstage.vocabulary.vocabulary:Vocabulary"
    """The class that says what its tokens write."""
    validator: Reference = "tokstage.vocabulary.validation:Validator"
    """The class that says which tokens are valid."""
    codec: Reference = "tokstage.engine.codec:Codec"
    """The class that encodes and decodes them."""
    options: tuple[str, ...] = ()
    """Those of `PROFILE_OPTIONS` that it honours."""
    largest_size: int | None = None
    """The most IDs that can be asked of its learners."""
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Where its own differ from those of `Growth`."""
    file_format: int = 1
    can_be_built: bool = True
    """Otherwise a store begins with tokens that came from elsewhere."""
    reports_savings: bool = False
    """Whether an extension measures the IDs that it saves in each folder."""
    advice: str = ""
    """A line for the summary of a build."""
    loss_message: str = (
        "{total} became <UNK>: {characters}. "
        "Extend the vocabulary with this text, or with --byte-fallback."
    )

    @property
    def family(self) -> str:
        """The name without its revision."""
        return self.name.partition("/")[0]

    @property
    def default_stages(self) -> int:
        return next(iter(self.learners))
