"""A finished run, as Python and notebooks see it."""

import base64
import html
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qvkeras.runs.folder import RunFolder, read_columns

Record = dict[str, float | None]
_COUNTS = ("episode", "step", "length", "episodes", "cut_episodes")


@dataclass(frozen=True)
class Run:
    """`summary` is its `summary.json`."""

    summary: dict[str, Any]

    @property
    def run_dir(self) -> Path:
        return Path(self.summary["run_dir"])

    @property
    def saved_model(self) -> Path | None:
        return Path(self.summary["saved_model"]) if self.summary["saved_model"] else None

    @property
    def mean_return(self) -> float:
        """Of the best model, on fresh episodes of the test environment."""
        return self.summary["best"]["mean_return"]

    @property
    def episodes(self) -> list[Record]:
        """A record for each training episode."""
        return _records(RunFolder(self).episodes_file)

    @property
    def evaluations(self) -> list[Record]:
        return _records(RunFolder(self).evaluations_file)

    def __fspath__(self) -> str:
        return self.summary["run_dir"]

    def __repr__(self) -> str:
        return f"<Run: {self._headline}>"

    def _repr_html_(self) -> str:
        view = f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(self._headline)}</p>'
        if (curve := RunFolder(self).curve_file).is_file():
            image = base64.b64encode(curve.read_bytes()).decode()
            view += f'<img src="data:image/png;base64,{image}" alt="Learning curve" width="600">'
        return view

    @property
    def _headline(self) -> str:
        episodes = len(self.summary["best"]["returns"])
        started = "{agent} on {env}, seed {seed}, after {steps:,} steps".format(**self.summary)
        return f"{started}, scores {self.mean_return:.5g} over {episodes} test episodes"


def _records(log: Path) -> list[Record]:
    columns = {
        name: [None if math.isnan(x) else int(x) if name in _COUNTS else x for x in cells.tolist()]
        for name, cells in read_columns(log).items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
