"""The command's pictures, drawn with no window system."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import plot
from ..io.tables.dataset import Dataset


def draw_embedding(coordinates: np.ndarray, dataset: Dataset, ax: Axes) -> None:
    labels = None if dataset.label is None else dataset.categories(dataset.label)
    plot.embedding(coordinates, labels, ax)
    if legend := ax.get_legend():
        legend.set_title(str(dataset.label_name))
        legend.get_title().set_parse_math(False)
    elif labels is not None:
        ax.figure.axes[-1].set_ylabel(str(dataset.label_name), parse_math=False)  # the colour bar


def save_embedding(coordinates: np.ndarray, dataset: Dataset, title: str, path: Path) -> None:
    figure = Figure((7, 5.4))
    draw_embedding(coordinates, dataset, figure.add_subplot(title=title))
    figure.savefig(path, dpi=150, bbox_inches="tight")


def as_data_url(draw: Callable[[Axes], object], size: tuple[float, float]) -> str:
    """Return an SVG picture whose text the browser sets, so that any alphabet shows."""
    figure, file = Figure(size), io.BytesIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw(figure.add_subplot())
        figure.savefig(file, format="svg", dpi=150, bbox_inches="tight")
    # XML cannot hold control characters, and one in a label would blank the whole picture.
    picture = file.getvalue().translate(None, bytes(set(range(32)) - set(b"\t\n")))
    return f"data:image/svg+xml;base64,{base64.b64encode(picture).decode()}"
