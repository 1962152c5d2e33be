"""How TensorFlow is started, and the cache of compiled programs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_same_run, run_command

from qvkeras.xla import process, program_cache


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.setenv("QVKERAS_CACHE", str(folder := Path("my cache").absolute()))
    monkeypatch.delenv("TF_XLA_FLAGS", raising=False)
    return folder


def test_the_cache_drops_its_oldest_and_its_empty_files(cache, monkeypatch):
    monkeypatch.setattr(program_cache, "MOST_BYTES", 25)
    folder = program_cache.cache_folder()
    for age, size in enumerate([10, 0, 10, 10]):
        (file := folder / f"{age}.pb").write_bytes(bytes(size))
        os.utime(file, (100 - age, 100 - age))
    assert program_cache.cache_folder() == folder
    assert sorted(file.name for file in folder.iterdir()) == ["0.pb", "2.pb"]


def test_there_is_no_cache_where_it_is_unwanted_or_cannot_be_written(cache, monkeypatch):
    cache.touch()
    assert program_cache.cache_folder() is None
    monkeypatch.setenv("QVKERAS_CACHE", "")
    assert program_cache.cache_folder() is None


def test_another_cpu_has_another_cache(cache, monkeypatch):
    own = program_cache.cache_folder()
    monkeypatch.setattr(program_cache, "instruction_sets", lambda: {"sse2"})
    assert program_cache.cache_folder() not in (own, None)


@pytest.mark.parametrize("given", ["--xla_cpu_prefer_vector_width=128", "flags.txt"])
def test_the_users_own_flags_stand(given, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", given)
    process.choose_kernels()
    assert os.environ["XLA_FLAGS"] == given


@pytest.mark.slow
def test_a_cached_program_trains_exactly_as_a_new_one(cache):
    run = "run --agent dqv_max2 --env CartPole-v1 --steps 400 --out"
    assert run_command(*run.split(), "cold").returncode == 0
    stored = {file: file.stat().st_mtime_ns for file in cache.rglob("*.pb")}
    assert run_command(*run.split(), "warm").returncode == 0
    assert stored
    assert {file: file.stat().st_mtime_ns for file in cache.rglob("*.pb")} == stored
    assert_same_run("cold", "warm")


@pytest.mark.slow
def test_what_the_import_skips_can_be_imported_later():
    script = """
import sys
from qvkeras.xla.process import start_tensorflow
start_tensorflow(one_thread=True)
assert "keras" in sys.modules and not {"scipy", "matplotlib"} & set(sys.modules)
import scipy.stats, matplotlib.figure
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
