"""Draws grids of images, and saves figures."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from tfssl import files

# A title, images that are uint8 or in 0..1, and optionally a heat map in 0..1 to overlay on each.
type GridRow = tuple[str, np.ndarray, np.ndarray | None]

# Sizes in pixels.
_CELL_SIZE = 96
_CELL_PITCH = 100
_TITLE_WIDTH = 110
_DOTS_PER_INCH = 100
_HEAT_MAP_OPACITY = 0.65


def draw_grid(rows: Sequence[GridRow]) -> Figure:
    """Draws each row's images side by side, with its title on the left."""
    column_count = max(len(images) for _, images, _ in rows)
    mosaic = np.ones((len(rows) * _CELL_PITCH, column_count * _CELL_PITCH, 3), np.float32)
    size = np.array([_TITLE_WIDTH + mosaic.shape[1], mosaic.shape[0]]) / _DOTS_PER_INCH
    figure = Figure(figsize=tuple(size), dpi=_DOTS_PER_INCH)
    for row_index, (title, images, heat_maps) in enumerate(rows):
        figure.text(0.005, 1 - (row_index + 0.5) / len(rows), title, va="center", fontsize=9, parse_math=False)
        for column_index, image in enumerate(images):
            cell = _resize_to_cell(image / 255 if image.dtype == np.uint8 else image, Image.Resampling.NEAREST)
            if heat_maps is not None:
                heat = _resize_to_cell(heat_maps[column_index][..., None], Image.Resampling.BILINEAR)[..., 0]
                colors = matplotlib.colormaps["inferno"](heat)[..., :3]
                cell = (1 - _HEAT_MAP_OPACITY) * cell + _HEAT_MAP_OPACITY * colors
            top = row_index * _CELL_PITCH
            left = column_index * _CELL_PITCH
            mosaic[top : top + _CELL_SIZE, left : left + _CELL_SIZE] = cell
    figure.figimage(mosaic.clip(0, 1), _TITLE_WIDTH)
    return figure


def get_figure_path(figure_directory: Path, name: str) -> Path:
    """Returns the path at which `save_figure` saves the figure with this name."""
    return figure_directory / f"{name}.png"


def save_figure(figure: Figure, figure_directory: Path, name: str) -> Path:
    """Saves `figure` as a PNG file, and returns its path."""
    path = get_figure_path(figure_directory, name)
    with files.atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format="png")
    return path


def _resize_to_cell(image: np.ndarray, upsampling: Image.Resampling) -> np.ndarray:
    resampling = Image.Resampling.BILINEAR if max(image.shape) > _CELL_SIZE else upsampling
    channels = [Image.fromarray(channel) for channel in np.moveaxis(image.astype(np.float32), -1, 0)]
    return np.stack([np.asarray(channel.resize((_CELL_SIZE, _CELL_SIZE), resampling)) for channel in channels], -1)
