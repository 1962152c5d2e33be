"""docs/simulator.md, block by block, down to a request to the server that it starts."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT, ask_server

import qvkeras


@pytest.mark.slow
def test_from_a_bare_class_to_a_served_policy(cli, monkeypatch):
    page = (ROOT / "docs/simulator.md").read_text().replace("\\\n", "")
    monkeypatch.setattr(sys, "path", [*sys.path])
    printed = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if code.startswith("# battery.py"):
            Path("battery.py").write_text(code)
        elif language == "python":
            exec(code, {})
        elif code.startswith("qvkeras serve"):
            serve = shlex.split(code)[1:]
        elif code.startswith("curl"):
            _, url, _, body = shlex.split(code)
            reply = ask_server(serve, url, body)
        else:  # at a fifth of the budget
            code = re.sub(r"--steps (\d+)", lambda m: f"--steps {int(m[1]) // 5}", code)
            result = cli(*shlex.split(code)[1:])
            assert result.exit_code == 0, result.output
            printed.append(result.stdout)

    new, worn = (json.loads(Path(f"runs/{n}/summary.json").read_text()) for n in ("new", "worn"))
    assert new["best"]["mean_return"] > 50  # waiting earns 0, and random play loses money
    assert worn["validation"]["mean_return"] >= worn["start"]["mean_return"]
    assert all(name in printed[0] for name in ("Validation score", "Test score", "info_traded_sum"))
    assert f"{worn['best']['mean_return']:.5g} ±" in printed[-1]
    assert Path("hours.csv").read_text().count("\n") == 1 + 24 * len(new["best"]["returns"])
    [observation] = json.loads(body)["instances"]
    assert reply["q_values"] == pytest.approx(qvkeras.load("runs/worn").q_values(observation), 1e-4)
