"""The papers' own models on a phantom, for the demo. It shows those that ship."""

from typing import Any, NamedTuple

from matplotlib.figure import Figure

from tf_cardio.core.runtime import start_tensorflow
from tf_cardio.core.settings import Settings
from tf_cardio.datasets import cohorts
from tf_cardio.experiments import folders
from tf_cardio.training.model_folder import SHIPPED

# The paper draws 1,000, which look the same.
SAMPLES = 100
_SHAPE_MODELS = {"CVAE_123": "shipped/cvae_123", "TL_net": "shipped/tl_net"}


class Exhibit(NamedTuple):
    figure: Figure
    dice: dict[str, float]


def exhibits() -> dict[str, Exhibit]:
    """Under `dnls` and `cvae`, on the first phantom at end-diastole."""
    start_tensorflow()
    from tf_cardio.experiments.dnls.pipeline import load_pipeline
    from tf_cardio.experiments.reproduce import figures

    case, found = cohorts.find_cases(Settings(dataset="phantom", phantom_subjects=3))[0], {}
    if folder := SHIPPED.get("shipped/dnls"):
        settings: Any = folders.read_record(folder).settings
        found["dnls"] = Exhibit(*figures.stages_figure(load_pipeline(folder, settings), case))
    if models := {title: SHIPPED[name] for title, name in _SHAPE_MODELS.items() if name in SHIPPED}:
        found["cvae"] = Exhibit(*figures.figure_2(models, case, SAMPLES))
    return found
