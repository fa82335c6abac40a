import json
from pathlib import Path

import pytest

from tests.support import files_here

FOLDER = "root/superpipelines/temp/parity-test-g/r1"
COUNTS = f"{FOLDER}/frequency-counts.json"
STATE = {
    "run_id": "r1",
    "owner": "é",
    "phases": [{"index": 0, "status": "pending", "outputs": [], "x": 1}, {"index": 1}],
}
ZERO = "Frequency counts file written with zero entries."
NOT_FOUND = "Input markdown file not found at `{}`. Provide a valid path and re-run."


@pytest.fixture
def step(cli):
    Path("in.md").write_text("The secret ox")
    Path("state.json").write_text(json.dumps(STATE))

    def run(code, *extra, **changes):
        options = {"input_path": "in.md", "counts_output_path": COUNTS, "state_path": "state.json"}
        options |= {"run_id": "r1", "root": "root"} | changes
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]
        result = cli("freq-step", *flags, *extra, code=code)
        (line,) = result.output.splitlines()
        assert result.stdout == line + "\n"
        assert "secret" not in line
        return line

    return run


def state_is(status, outputs):
    first = STATE["phases"][0] | {"status": status, "outputs": outputs}
    return json.loads(Path("state.json").read_bytes()) == STATE | {"phases": [first, {"index": 1}]}


def wrote_no_counts():
    return {path.name for path in files_here()} <= {"in.md", "state.json"}


def test_words_give_done(step):
    assert step(0) == f"DONE: {COUNTS}"
    assert state_is("completed", [COUNTS])
    assert json.loads(Path(COUNTS).read_text()) == {
        "source_path": "in.md",
        "total_tokens": 3,
        "unique_words": 2,
        "stopwords_excluded": 1,
        "counts": [{"word": "ox", "count": 1}, {"word": "secret", "count": 1}],
    }


@pytest.mark.parametrize(
    ("text", "concern"),
    [
        ("", "Input file at `in.md` is empty."),
        ("The 42 `code`", "No content words remain after stopword removal."),
    ],
)
def test_no_words_give_concerns(step, text, concern):
    Path("in.md").write_text(text)
    assert step(0) == f"DONE_WITH_CONCERNS: {concern} {ZERO}"
    assert state_is("completed_with_concerns", [COUNTS])
    assert json.loads(Path(COUNTS).read_text())["counts"] == []


@pytest.mark.parametrize(("path", "shown"), [("gone.md",) * 2, (".",) * 2, ("a\nb", r"a\nb")])
def test_a_missing_input_needs_context(step, path, shown):
    assert step(3, input_path=path) == "NEEDS_CONTEXT: " + NOT_FOUND.format(shown)
    assert state_is("blocked", [])
    assert wrote_no_counts()


def test_an_input_that_does_not_decode_needs_context(step):
    Path("in.md").write_bytes(b"secret caf\xe9")
    assert step(3).startswith("NEEDS_CONTEXT: in.md is not valid UTF-8 at byte offset 10.")
    assert state_is("blocked", [])
    assert step(0, encoding="cp1252").startswith("DONE")


@pytest.mark.parametrize(
    "name", ["input_path", "counts_output_path", "state_path", "run_id", "root"]
)
def test_a_missing_option_needs_context(step, name):
    flag = "--" + name.replace("_", "-")
    assert step(3, **{name: None}) == f"NEEDS_CONTEXT: Missing {flag}. Provide it and re-run."
    assert state_is("pending" if name == "state_path" else "blocked", [])
    assert step(3, flag).startswith("NEEDS_CONTEXT: ")


@pytest.mark.parametrize(
    "changes",
    [
        {"counts_output_path": "elsewhere.json"},
        {"counts_output_path": f"{FOLDER}/../r2/counts.json"},
        {"counts_output_path": f"{FOLDER}-sibling/counts.json"},
        {"counts_output_path": f"{FOLDER}/link/counts.json"},
        {"counts_output_path": f"{FOLDER}/file-link"},
        {"counts_output_path": f"{FOLDER}/link/../counts.json"},
        {"counts_output_path": FOLDER},
        {"counts_output_path": "root/superpipelines/temp/x/counts.json", "run_id": "../x"},
        {"counts_output_path": f"{FOLDER}/counts.json", "run_id": "."},
        {"counts_output_path": f"{FOLDER}-link/counts.json", "run_id": "r1-link"},
        {"pipeline": "other"},
    ],
    ids=str,
)
def test_counts_never_leave_the_runs_folder(step, changes):
    Path(FOLDER).mkdir(parents=True)
    Path("outside").mkdir()
    for link, target in {"/link": "outside", "-link": "outside", "/file-link": "outside/a"}.items():
        Path(FOLDER + link).symlink_to(Path(target).resolve())
    line = step(4, **changes)
    assert line.startswith("BLOCKED: ")
    assert "is outside" in line or "leads out" in line
    assert state_is("blocked", [])
    assert wrote_no_counts()


def test_another_pipeline_has_its_own_folder(step):
    path = COUNTS.replace("parity-test-g", "other")
    assert step(0, pipeline="other", counts_output_path=path) == f"DONE: {path}"


def test_an_unwritable_output_blocks_before_counting(step, monkeypatch):
    Path(COUNTS).mkdir(parents=True)
    monkeypatch.delattr("tokstage.freq.pipeline_step.prose_of")
    assert step(4).endswith("is not a regular file. Name a file to write.")
    assert state_is("blocked", [])


@pytest.mark.parametrize("output", [COUNTS, "elsewhere.json"])
def test_a_missing_input_is_reported_before_an_unwritable_output(step, output):
    Path(COUNTS).mkdir(parents=True)
    line = step(3, input_path="gone.md", counts_output_path=output)
    assert line == "NEEDS_CONTEXT: " + NOT_FOUND.format("gone.md")
    assert state_is("blocked", [])


@pytest.mark.parametrize(
    ("code", "flag"),
    [
        (3, "--input-path=gone.md"),
        (3, "--root="),
        (3, "--root"),
        (4, "--counts-output-path=elsewhere.json"),
        (4, "--encoding=no-such"),
        (4, "--errors=no-such"),
        (4, "--colour"),
    ],
)
def test_a_failure_takes_back_an_earlier_success(step, code, flag):
    step(0)
    step(code, flag)
    assert state_is("blocked", [])


def test_an_unwritable_state_blocks_with_no_counts(step):
    assert step(4, state_path="in.md/state.json").startswith("BLOCKED: Cannot make the folder")
    assert wrote_no_counts()


@pytest.mark.parametrize("content", ["{", "[]", "", '{"phases": []}', '{"phases": [1]}'])
def test_a_malformed_state_blocks_and_is_left_alone(step, content):
    Path("state.json").write_text(content)
    assert step(4).startswith("BLOCKED: State file `state.json` is not")
    assert Path("state.json").read_text() == content
    assert wrote_no_counts()


def test_a_missing_state_is_created(step):
    step(0, state_path="new/state.json")
    phase = {"index": 0, "status": "completed", "outputs": [COUNTS]}
    assert json.loads(Path("new/state.json").read_text()) == {"run_id": "r1", "phases": [phase]}


def test_any_other_failure_blocks_and_keeps_older_counts(step, monkeypatch):
    step(0)
    before = Path(COUNTS).read_bytes()
    assert step(4, "--colour").startswith("BLOCKED: No such option")
    Path("in.md").write_text(">" * 1000)
    assert "limit of 100" in step(4)
    monkeypatch.setattr("tokstage.freq.pipeline_step.prose_of", lambda *_: int("secret"))
    assert step(4) == "BLOCKED: The step was stopped by ValueError. Re-run it."
    assert state_is("blocked", [])
    assert Path(COUNTS).read_bytes() == before
