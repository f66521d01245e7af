"""From a scan that was read to its measured labels: a stack with its views, or a single slice."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.io.scan import Scan
from tf_cardio.measuring import lone_view
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance, Segmentation
from tf_cardio.models.long_axis import naming
from tf_cardio.models.long_axis.interface import ViewLabeller
from tf_cardio.models.segmenter.interface import Segmenter
from tf_cardio.pipelines import study_views

# A short-axis cavity is closed, and round. Seen along its axis it is 1.4 times as long, or more.
_CLOSED_ENCLOSURE = 0.95
_MOST_ELONGATION = 1.3


@dataclasses.dataclass(frozen=True)
class Models:
    """`lend` gives the segmenter to one case at a time. The other is loaded only for a view."""

    lend: Callable[[], contextlib.AbstractContextManager[Segmenter]]
    load_long_axis: Callable[[], ViewLabeller]

    def label_view(self, view: Volume, stack_labels: Volume | None = None) -> Volume:
        with self.lend():
            return self.load_long_axis()(view, stack_labels)


def label_scan(scan: Scan, provenance: Provenance, models: Models, name: str) -> Segmentation:
    """A single slice is a view if the long-axis model finds one there, unless it shows a ring.

    The ring isn't sought first where the slice's angle or name is that of a view.
    """
    as_stack = functools.cache(lambda: _label_stack(scan, provenance, models, name))
    if scan.stack.array.shape[2] > 1:
        return as_stack()
    with contextlib.suppress(CardioError):
        if not scan.seems_view and _is_ring(as_stack()):
            return as_stack()
    labels = models.label_view(scan.stack)
    if (kind := naming.name_from_labels(labels)) and lone_view.shows_long_axis(labels):
        provenance = dataclasses.replace(provenance, lone_view=kind)
        image = scan.on_input_grid(labels.array)
        return lone_view.measure_lone_view(labels, image, provenance, name)
    if scan.seems_view and not _is_ring(as_stack()):
        raise CardioError(
            f"No heart found in {name}: it shows neither a long-axis view nor a short-axis slice; "
            "check that it is a cardiac MR scan, with the true size of its pixels."
        )
    return as_stack()


def _label_stack(scan: Scan, provenance: Provenance, models: Models, name: str) -> Segmentation:
    # Find the heart, and segment it.
    with models.lend() as model:
        labels, confidence, doubt = model(scan.stack)
    stack = unsettled = scan.stack.with_array(labels)
    views = {}

    # Name the views by where they cut that heart, label them, and let them settle its base.
    if scan.views and (labels == LV_CAVITY).any():
        scans, lines, concerns = study_views.choose(scan.views, stack)
        label = functools.partial(models.label_view, stack_labels=stack)
        views = {kind: study_views.labelled(kind, one, label) for kind, one in scans.items()}
        stack = study_views.with_settled_base(stack, views)
        provenance = dataclasses.replace(provenance, concerns=[*provenance.concerns, *concerns])
        provenance = study_views.with_origins(provenance, views, lines, is_of_scans=True)

    # Measure.
    image = scan.on_input_grid(stack.array)
    result = measure_stack(
        stack, image, provenance, model.finds_rv, name, confidence, scan.stack, doubt
    )
    return study_views.with_views(study_views.with_base_note(result, unsettled), views)


def _is_ring(result: Segmentation) -> bool:
    ed = result.profile.ed_frame
    cavity = result.stack.array[:, :, 0, ed] == LV_CAVITY
    points_mm = np.argwhere(cavity) * result.stack.spacing_mm[:2]
    width, length = np.sqrt(np.linalg.eigvalsh(np.cov(points_mm.T)))
    is_closed = result.profile.enclosure[0, ed] >= _CLOSED_ENCLOSURE
    return is_closed and length < _MOST_ELONGATION * width
