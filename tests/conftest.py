import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from tests.support import BARE, ENGINES, SHARED, STORY
from tokstage import Store
from tokstage.commands.app import app

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it


def pytest_itemcollected(item):
    if {"browser", "corpora"} & set(item.fixturenames):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOKSTAGE_DB", raising=False)
    monkeypatch.setenv("TOKSTAGE_ENGINE", "c")  # a missing C engine fails every test


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    monkeypatch.setenv("TOKSTAGE_ENGINE", request.param)
    return request.param


@pytest.fixture
def cli():
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0, input=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def _story_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("story") / "story.db"
    return Store.build(
        path, texts=[STORY], words=6, specials=["<|tool|>"], name="base", **BARE
    ).path


@pytest.fixture
def store(_story_store, tmp_path):
    """A two-stage store of STORY with six Stage 2 tokens, where commands look by default."""
    return Store.open(shutil.copy(_story_store, tmp_path / "tokstage.db"))


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    unpack = SHARED / "corpora" / "unpack.py"
    if not unpack.exists():
        pytest.skip("the real corpora are other people's work, and are not in this repository")
    folder = tmp_path_factory.mktemp("corpora")
    subprocess.run([sys.executable, unpack, folder], check=True)
    return folder
