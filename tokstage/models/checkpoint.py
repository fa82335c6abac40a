"""Keeps a run's state and its log in a folder beside the output, so that the run can go on."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.files import cannot_write, draft_of
from tokstage.learn.pruning import Array

State = Mapping[str, Any]
"""Tensors, and things that have a `state_dict`, by name."""
Log = Callable[[str], None]

LOG = "training.log"
_SAVE_EVERY = 60  # seconds
_TRAINING_FOR_EACH_SAVE = 30  # times as long as the save took


class Position(NamedTuple):
    """How far a run has come."""

    steps: int = 0
    seconds: float = 0
    met: Array = np.zeros(0, np.int64)
    """How often it met each row, up to the highest that it did."""

    @property
    def ids(self) -> int:
        return int(self.met.sum())


def checkpoint_folder(out: Path) -> Path:
    return Path(f"{os.path.abspath(out)}.checkpoint")  # noqa: PTH100 - beside a link, not its target


class Checkpoint:
    """`identity` is all that decides the result. Another run's state is never used."""

    def __init__(self, folder: Path, identity: Iterable[bytes], log: Log | None) -> None:
        digest = hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in identity))
        self.folder, self._file = folder, folder / f"state-{digest.hexdigest()[:16]}.pt"
        self._torch, self._tell = optional_module("torch", "models"), log
        self._lines: list[str] = []
        self.earlier = 0.0
        """The seconds that it had trained for when it was restored."""
        self._next_save = time.monotonic() + _SAVE_EVERY

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def log(self, line: str) -> None:
        self._lines.append(line)
        self._make_folder()
        self.write_log(self.folder, "w")
        if self._tell:
            self._tell(line)

    def write_log(self, folder: Path, mode: str = "a") -> None:
        """A model that was trained before has a log already."""
        with (folder / LOG).open(mode, encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in self._lines)

    def save(self, state: State, at: Position) -> None:
        started = time.monotonic()
        parts = {
            name: each if self._torch.is_tensor(each) else each.state_dict()
            for name, each in state.items()
        }
        position = at.steps, at.seconds, self._torch.from_numpy(at.met)
        with draft_of(self._file) as draft, draft.open("wb") as file:
            try:
                self._torch.save((parts, position, self._lines), file)
            except RuntimeError as error:  # which is how it reports a write that failed
                raise cannot_write(self._file, OSError(0, "the write failed")) from error
        now = time.monotonic()
        self._next_save = now + max(_SAVE_EVERY, _TRAINING_FOR_EACH_SAVE * (now - started))

    def restore(self, state: State) -> Position:
        """Changes `state` in place, if this run has saved one."""
        if not self._file.exists():
            if any(self.folder.glob("state-*.pt")):
                self.log(
                    "Starting anew: the checkpoint is of another model, vocabulary, corpus or flag."
                )
            return Position()
        try:
            saved = self._torch.load(self._file, "cpu", weights_only=True)
            parts, (steps, self.earlier, met), self._lines = saved
        except Exception as error:  # its errors share no base
            raise ModelError(f"{self._file} is damaged. Delete it to start anew.") from error
        for name, each in state.items():
            load = each.detach().copy_ if self._torch.is_tensor(each) else each.load_state_dict
            load(parts[name])
        self.log(f"Going on from the checkpoint at step {steps:,}.")
        return Position(steps, self.earlier, met.numpy())

    def remove(self) -> None:
        """With the states of earlier tries, once there is a result."""
        with suppress(OSError):
            for file in (*self.folder.glob("state-*.pt"), self.folder / LOG):
                file.unlink()
            self.folder.rmdir()

    def _make_folder(self) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder, error) from error
