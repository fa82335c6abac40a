"""The word count as a step of a Superpipelines run: one status, a state file, a confined output."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tokstage.corpus.markdown import prose_of
from tokstage.corpus.sources import Corpus, Source
from tokstage.errors import CorpusError, LimitError, OutputError, TokstageError
from tokstage.files import Outputs, require_writable, write_whole
from tokstage.freq.counting import STOPWORDS, json_bytes, read_whole, tally
from tokstage.option_parsing import flag_of
from tokstage.options import Reading

Status = Literal["DONE", "DONE_WITH_CONCERNS", "NEEDS_CONTEXT", "BLOCKED"]

_EXIT_CODES = {"DONE": 0, "DONE_WITH_CONCERNS": 0, "NEEDS_CONTEXT": 3, "BLOCKED": 4}
_PHASE_STATUS = {"DONE": "completed", "DONE_WITH_CONCERNS": "completed_with_concerns"}
_ZERO_ENTRIES = "Frequency counts file written with zero entries."


class Outcome(NamedTuple):
    status: Status
    message: str

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.status]


@dataclass(frozen=True)
class Step:
    """An empty string is an option that was not given."""

    input_path: str
    counts_output_path: str
    state_path: str
    run_id: str
    root: str
    pipeline: str


def run_step(step: Step, reading: Reading) -> Outcome:
    """Never raises: whatever goes wrong is a status."""
    if missing := [flag_of(name) for name, value in vars(step).items() if not value]:
        failure = Outcome("NEEDS_CONTEXT", f"Missing {', '.join(missing)}. Provide it and re-run.")
        return record_failure(failure, step.state_path, step.run_id)
    try:
        return _count(step, reading)
    except (Exception, KeyboardInterrupt) as error:
        return record_failure(_failure(error), step.state_path, step.run_id)


def record_failure(failure: Outcome, state_path: str, run_id: str) -> Outcome:
    """Takes back an earlier run's success. A state that cannot be written is the worse failure."""
    if state_path:
        path = Path(state_path)
        try:
            write_whole(_with_folder(path), _updated(_read_state(path, run_id), failure, []))
        except (Exception, KeyboardInterrupt) as error:
            return _failure(error)
    return failure


def _count(step: Step, reading: Reading) -> Outcome:
    markdown = _read_input(step.input_path, reading)
    state_path, target = Path(step.state_path), _confined_target(step)
    state = _read_state(state_path, step.run_id)
    require_writable(_with_folder(state_path))
    require_writable(_with_folder(target))
    counts = tally(step.input_path, [prose_of(markdown, step.input_path)], STOPWORDS)
    outcome = _success(step, has_words=bool(counts.counts), is_empty=not markdown.strip())
    with Outputs() as outputs:
        outputs.write(target, json_bytes(counts.as_dict()))
        outputs.write(state_path, _updated(state, outcome, [step.counts_output_path]))
    return outcome


def _success(step: Step, has_words: bool, is_empty: bool) -> Outcome:
    if has_words:
        return Outcome("DONE", step.counts_output_path)
    concern = "No content words remain after stopword removal."
    if is_empty:
        concern = f"Input file at `{step.input_path}` is empty."
    return Outcome("DONE_WITH_CONCERNS", f"{concern} {_ZERO_ENTRIES}")


def _failure(error: BaseException) -> Outcome:
    """An unexpected error's own text could quote the input, so only its type is given."""
    if isinstance(error, CorpusError) and not isinstance(error, LimitError):
        return Outcome("NEEDS_CONTEXT", str(error))
    if isinstance(error, TokstageError | OSError):
        return Outcome("BLOCKED", str(error))
    return Outcome("BLOCKED", f"The step was stopped by {type(error).__name__}. Re-run it.")


def _updated(state: dict[str, Any], outcome: Outcome, outputs: list[str]) -> bytes:
    first, *others = state["phases"]
    first = first | {"status": _PHASE_STATUS.get(outcome.status, "blocked"), "outputs": outputs}
    return json_bytes(state | {"phases": [first, *others]})


def _confined_target(step: Step) -> Path:
    """Only the root is resolved in the run's folder, so a link below it cannot lead out."""
    for flag, name in (("--pipeline", step.pipeline), ("--run-id", step.run_id)):
        if Path(name).anchor or ".." in Path(name).parts or not Path(name).parts:
            raise OutputError(
                f"{flag} `{name}` leads out of the pipeline's folder. Use a plain name."
            )
    folder = Path(os.path.realpath(step.root), "superpipelines", "temp", step.pipeline, step.run_id)
    target = Path(os.path.realpath(step.counts_output_path))
    if folder not in target.parents:
        raise OutputError(
            f"Counts path `{step.counts_output_path}` is outside `{folder}`. Choose one inside it."
        )
    if str(target) in map(os.path.realpath, (step.state_path, step.input_path)):
        raise OutputError("The counts would overwrite the state or the input. Choose another path.")
    return target


def _read_input(name: str, reading: Reading) -> str:
    path = Path(name)
    if not os.access(path, os.R_OK) or not path.is_file():
        raise CorpusError(
            f"Input markdown file not found at `{name}`. Provide a valid path and re-run."
        )
    source = Source(os.path.join(".", name) if name == "-" else name)  # noqa: PTH118
    return "".join(text for _, text in read_whole(Corpus((source,), reading)))


def _read_state(path: Path, run_id: str) -> dict[str, Any]:
    if not path.exists():
        return {"run_id": run_id, "phases": [{"index": 0, "status": "pending", "outputs": []}]}
    try:
        state = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        state = None
    match state:
        case {"phases": [dict(), *_]}:
            return dict(state)
    raise OutputError(
        f"State file `{path}` is not a JSON object with a list of phases. Repair or remove it."
    )


def _with_folder(path: Path) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder of {path}: {error.strerror}.") from error
    return path
