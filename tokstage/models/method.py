"""The settings with which new rows are trained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    passages: int = 4
    length: int = 96
    lean: float = 0
    own_rate: float = 0.075
    shared_rate: float = 0.1
    beta: float = 0.9
    decay: float = 0.5
    truth: float = 0
    matching: float = 0
    stale: float = 0
    steps: int = 300
    out_own_rate: float = 0.004
    out_shared_rate: float = 3e-4
    own_decay: float = 30
    shared_decay: float = 300
    ridge: float = 0.01
    prior_share: float = 1
    bias_decay: float = 3
