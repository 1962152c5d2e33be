"""How a report's figures look, and the files that they become."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.2  # inches, of a paper's page
DPI = 200
# Okabe and Ito's colours, which the colour-blind tell apart, then three of Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#222222", "#882255", "#999933", "#332288"),
)
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.titley": 1.0,
    "grid.color": "0.92",
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
# Without a date, the same runs give the same file.
_METADATA: dict[str, Any] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
FORMATS = tuple(_METADATA)


class Drawn(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes

    @classmethod
    def of(cls, name: str, caption: str, figure: Figure) -> "Drawn":
        return cls(name, caption, saved(figure, "png"), saved(figure, "pdf"))


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def add_legend(
    owner: Figure | Axes, labels: Sequence[str], handles: Sequence[Artist], **placing: Any
) -> None:
    blanks = ["-"] * len(handles)  # Matplotlib hides a label that starts with an underscore
    legend = owner.legend(handles, blanks, handlelength=1.6, columnspacing=1.4, **placing)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def saved(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=DPI, metadata=_METADATA[kind])
    return file.getvalue()
