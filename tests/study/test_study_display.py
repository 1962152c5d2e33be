"""Results in a real browser and a real notebook kernel."""

import base64
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from helpers import QUICK
from jupyter_client.manager import run_kernel
from study_fixtures import made_up_files, made_up_study, tiny_study

import qvkeras

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def study():
    request = tiny_study(agents=["dqn", {"extends": "dqv", "name": MARKUP}], seeds=3)
    return made_up_study(request, lambda config: made_up_files(config, config.seed)).path


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_finding_first_and_names_as_text(study):
    # The report allows no script, so a frame around it does the measuring.
    Path("outer.html").write_text(
        f"""<iframe src="{qvkeras.report(study).page}" width="400" height="800" onload="
        const page = this.contentDocument, images = [...page.images];
        document.title = [
          page.querySelector('.finding').getBoundingClientRect().bottom < 800,
          page.documentElement.scrollWidth <= 400,
          images.length > 1 && images.every(image => image.naturalWidth > 0),
          page.querySelector('.finding').textContent.includes('onerror'),
        ].join()"></iframe>"""
    )
    options = "--headless --no-sandbox --allow-file-access-from-files --user-data-dir=profile"
    quiet = "--disable-background-networking --disable-component-update --no-first-run"
    command = ["chromium", *options.split(), *quiet.split(), "--dump-dom", "outer.html"]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>true,true,true,true</title>" in shown


def test_a_kernel_displays_runs_studies_reports_and_figures(study):
    run = qvkeras.train("dqn", "CartPole-v1", preset=QUICK, steps=100, export=False)
    cells = [
        "import qvkeras; from qvkeras.study.runner import Study",
        f"Study('{study}', 6, 0, {{}})",
        f"qvkeras.report('{study}')",
        f"qvkeras.resume('{run.run_dir}', export=False)",
        f"qvkeras.figure('{study}')",
    ]
    messages = []
    with run_kernel() as kernel:
        for cell in cells:
            kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    *pages, figure = [x["content"]["data"] for x in messages if x["msg_type"] == "execute_result"]
    assert (len(pages), "image/png" in figure) == (3, True)
    for page in (each["text/html"] for each in pages):
        assert base64.b64decode(re.search(r"base64,([^\"]+)", page)[1]).startswith(b"\x89PNG")
        assert MARKUP not in page
    assert "are level in final score" in pages[0]["text/html"]


def test_pandas_takes_results_as_they_come():
    run = qvkeras.train("dqn", "CartPole-v1", preset=QUICK, settings={"evaluation.every": 500})
    for records, log in ((run.episodes, "episodes.csv"), (run.evaluations, "evaluations.csv")):
        stored = pd.read_csv(run.run_dir / log)
        pd.testing.assert_frame_equal(pd.DataFrame(records).astype(stored.dtypes), stored)
    assert pd.DataFrame(qvkeras.report(run).data["runs"]).final_score[0] == run.mean_return
