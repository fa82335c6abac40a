import sys
from pathlib import Path

import pytest

from tokstage.engine import engine_named
from tokstage.errors import OptionError


def test_version_names_the_engine(cli, engine):
    named = {"c": "(engine: C, ", "portable": "(engine: C, portable)", "python": "(engine: Python)"}
    assert named[engine] in cli("--version").stdout


def test_the_command_line_says_when_it_is_slow(cli, engine, store):
    assert ("slow" in cli("encode", "--text", "the").stderr) == (engine == "python")


def test_an_unknown_engine_is_refused(cli, monkeypatch):
    monkeypatch.setenv("TOKSTAGE_ENGINE", "rust")
    assert "must be c, portable or python" in cli("--version", code=2).stderr


def test_without_the_extension_python_stands_in_unless_c_was_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokstage.engine._native", None)
    assert engine_named.__wrapped__("").name == "Python"
    with pytest.raises(OptionError, match="did not load"):
        engine_named.__wrapped__("c")


def test_the_vector_engine_runs_wherever_the_processor_has_it():
    if not Path("/proc/cpuinfo").exists():
        pytest.skip("only Linux lists the processor's features")
    has_it = {"avx2", "aes"} <= set(Path("/proc/cpuinfo").read_text().split())
    assert engine_named("c").name == ("C, AVX2" if has_it else "C, portable")


def test_python_without_its_gil_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    with pytest.raises(OptionError, match="needs the GIL"):
        engine_named.__wrapped__("")
