import os
import signal
from pathlib import Path

import pytest

from qvkeras.xla.process import start_tensorflow

os.environ["QVKERAS_CACHE"] = str(Path(__file__).parents[1] / ".pytest_cache" / "qvkeras")
start_tensorflow(one_thread=True)
# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QVKERAS_REGISTRY", raising=False)


@pytest.fixture
def cli():
    """Runs the command line in this process."""
    from click.testing import CliRunner

    from qvkeras.cli.main import main

    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
