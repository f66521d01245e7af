"""Pictures of both methods' results, for the demo and for the papers' figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from tf_cardio.core import files

CAVITY_COLOUR, WALL_COLOUR = "gold", "red"
VIEW_TITLES = ("Long axis 1", "Long axis 2", "Short axis")


def save(figure: Figure, path: Path) -> None:
    with files.replacing(path) as temporary:
        figure.savefig(temporary, dpi=90)


def panels(rows: int, columns: int, inches: float = 2.2) -> tuple[Figure, np.ndarray]:
    figure = Figure((inches * columns + 0.4, inches * rows + 0.6), layout="constrained")
    bare: dict[str, list] = {"xticks": [], "yticks": []}
    return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw=bare)


def draw_contours(panel: Axes, image: np.ndarray, cavity: np.ndarray, wall: np.ndarray) -> None:
    """The paper's colours: epicardium red, endocardium yellow. All are (H, W)."""
    panel.imshow(image.T, cmap="gray")
    for mask, colour in ((cavity | wall, WALL_COLOUR), (cavity, CAVITY_COLOUR)):
        if mask.any() and not mask.all():
            panel.contour(mask.T, [0.5], colors=colour, linewidths=0.9)


def heart_window(mask: np.ndarray, margin: int = 12) -> tuple[slice, ...]:
    """A square around `mask` (slices, H, W), to index the last two axes with."""
    points = np.argwhere(mask.any(0))
    centre, half = (points.min(0) + points.max(0)) // 2, np.ptp(points, axis=0).max() // 2 + margin
    return tuple(slice(max(0, c - half), c + half) for c in centre)


def segmentation_figure(
    image: np.ndarray, methods: Mapping[str, tuple[np.ndarray, np.ndarray]], title: str
) -> Figure:
    """A column for each method's (cavity, wall), a row for each of three slices.

    All are (slices, H, W). The last method is the truth, which picks the slices.
    """
    heart = np.logical_or(*list(methods.values())[-1])
    present, window = np.flatnonzero(heart.any((1, 2))), heart_window(heart)
    chosen = present[np.rint(np.array([0.12, 0.45, 0.8]) * (len(present) - 1)).astype(int)]
    figure, axes = panels(len(chosen), len(methods))
    for row, index in zip(axes, chosen, strict=True):
        row[0].set_ylabel(f"Slice {index}")
        for panel, masks in zip(row, methods.values(), strict=True):
            draw_contours(panel, *(array[index][window] for array in (image, *masks)))
    for panel, name in zip(axes[0], methods, strict=True):
        panel.set_title(name)
    figure.suptitle(title, fontsize=10)
    return figure


def draw_phi(panel: Axes, phi: np.ndarray, levels: Sequence[float]) -> AxesImage:
    """φ (H, W) with its two levels."""
    shown = panel.imshow(phi.T, cmap="coolwarm", vmin=-16, vmax=24)
    panel.contour(phi.T, levels, colors=[CAVITY_COLOUR, WALL_COLOUR], linewidths=1)
    return shown


def level_set_figure(*fields: np.ndarray, levels: Sequence[float], title: str) -> Figure:
    """One slice's image, P_R (H, W, 3), g and φ in a row, then the contours that they give."""
    image, P_R, g, phi = fields
    figure, ((scan, regions, edges, height, contours),) = panels(1, 5)
    scan.imshow(image.T, cmap="gray")
    colours = np.array([to_rgb(colour) for colour in (CAVITY_COLOUR, WALL_COLOUR, "black")])
    regions.imshow((P_R @ colours).clip(0, 1).swapaxes(0, 1))
    edges.imshow(g.T, cmap="gray", vmin=0, vmax=1)
    figure.colorbar(draw_phi(height, phi, levels), ax=height, shrink=0.7)
    draw_contours(contours, image, phi <= levels[0], phi <= levels[1])
    for panel, name in zip(
        figure.axes, ("Scan", "Regions", "Edges", "φ", "Contours"), strict=False
    ):
        panel.set_title(name)
    figure.suptitle(title, fontsize=10)
    return figure


def reconstruction_figure(
    truth: np.ndarray,
    models: Mapping[str, tuple[np.ndarray, np.ndarray | None]],
    voxel_mm: Sequence[float] | np.ndarray,
    title: str,
) -> Figure:
    """A column for the views, then for each model's wall over them and any confidence that it has.

    All are views (80, 80, 3).
    """
    columns: list[tuple[str, np.ndarray | None, np.ndarray | None]] = [("True views", None, None)]
    for name, (wall, confidence) in models.items():
        columns += [(f"{name}, in red", wall, None)]
        columns += [(f"{name}, confidence", None, confidence)] * (confidence is not None)
    figure, axes = panels(3, len(columns))
    shown = None
    for view, row in enumerate(axes):
        row[0].set_ylabel(VIEW_TITLES[view])
        style = {"origin": "lower", "aspect": voxel_mm[2 if view < 2 else 1] / voxel_mm[0]}
        for panel, (name, outlined, shares) in zip(row, columns, strict=True):
            panel.set_title(name * (view == 0), fontsize=10)
            if shares is not None:
                shown = panel.imshow(shares[..., view].T, vmin=0, vmax=1, **style)
                continue
            panel.imshow(truth[..., view].T, cmap="Greys", vmin=0, vmax=1.6, **style)
            if outlined is not None and 0 < outlined[..., view].mean() < 1:
                panel.contour(outlined[..., view].T, [0.5], colors=WALL_COLOUR, linewidths=1)
    if shown:
        figure.colorbar(shown, ax=axes, shrink=0.5, label="Share of samples that say wall")
    figure.suptitle(title, fontsize=10)
    return figure
