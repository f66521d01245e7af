"""The one table of models. Looking at it imports no TensorFlow, so it names their code as text."""

import dataclasses
import pkgutil
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tf_cardio.core.errors import CardioError
from tf_cardio.core.runtime import start_tensorflow
from tf_cardio.core.settings import Settings
from tf_cardio.experiments.cvae import settings as cvae
from tf_cardio.experiments.dnls import settings as dnls
from tf_cardio.models.long_axis.settings import LongAxisSettings
from tf_cardio.models.reconstructor.settings import SurfaceSettings
from tf_cardio.models.segmenter.settings import SegmenterSettings


class Model(NamedTuple):
    """The loader, evaluator and exporter each take a model folder and its settings."""

    settings: type[Settings]
    flagfile: str  # In flags/: what --model=NAME means.
    network: str  # Its Keras class, which is also `tf_cardio.<class>`.
    task: str  # Its `Task`. Empty for a model that learns nothing.
    loader: str  # Gives a `Segmenter` or a `Reconstructor`.
    evaluator: str  # Also takes cases. Gives the metrics of each, and facts for the summary.
    exporter: str  # Gives the Keras model, and a `tf.function` for each signature.
    adapting: str = ""  # The flagfile with --init_from, if it is another.
    problem: str = ""  # Takes settings and cases. Gives a `Question` for each, for other methods.


_STACKS = "tf_cardio.experiments.dnls.problem:questions"
_SHAPES = "tf_cardio.experiments.cvae.problem:questions"


def _table_1(settings: type[Settings], flagfile: str, network: str) -> Model:
    return Model(
        settings,
        flagfile,
        f"tf_cardio.papers.dnls.{network}",
        "tf_cardio.experiments.dnls.task:SegmentationTask",
        "tf_cardio.experiments.dnls.pipeline:load_segmenter",
        "tf_cardio.experiments.dnls.evaluation:evaluate",
        "tf_cardio.experiments.dnls.pipeline:signatures",
        problem=_STACKS,
    )


def _table_i(settings: type[Settings], flagfile: str, network: str, task: str) -> Model:
    return Model(
        settings,
        flagfile,
        f"tf_cardio.papers.cvae.{network}",
        f"tf_cardio.experiments.cvae.task:{task}",
        "tf_cardio.experiments.cvae.serving:load_reconstructor",
        "tf_cardio.experiments.cvae.evaluation:evaluate",
        "tf_cardio.experiments.cvae.serving:signatures",
        problem=_SHAPES,
    )


MODELS = {
    "dnls": _table_1(dnls.DNLSSettings, "dnls", "fig3_network:DNLSNetwork"),
    "vanilla_cnn": _table_1(dnls.VanillaSettings, "vanilla_cnn", "vanilla:VanillaCNN"),
    "true_probabilities": Model(
        dnls.TruthSettings,
        "true_level_set",
        network="",
        task="",
        loader="tf_cardio.experiments.dnls.true_probabilities:load_segmenter",
        evaluator="tf_cardio.experiments.dnls.true_probabilities:evaluate",
        exporter="",
        problem=_STACKS,
    ),
    "cvae": _table_i(cvae.CVAESettings, "cvae_123", "fig1_cvae:CVAE", "CVAETask"),
    "pcvae": _table_i(cvae.PCVAESettings, "pcvae_123", "fig1_cvae:CVAE", "PCVAETask"),
    "vae": _table_i(cvae.VAESettings, "vae_0", "fig1_cvae:CVAE", "CVAETask"),
    "ae": _table_i(cvae.AutoencoderSettings, "ae", "tl_net:Autoencoder", "AutoencoderTask"),
    "tl_net": _table_i(cvae.TLNetSettings, "tl_net", "tl_net:TLNet", "TLNetTask"),
    "regressor": _table_i(cvae.RegressorSettings, "regressor", "tl_net:ViewRegressor", "ShapeTask"),
    "interpolation": Model(
        cvae.InterpolationSettings,
        "interpolation",
        network="",
        task="",
        loader="tf_cardio.models.reconstructor.interface:interpolator",
        evaluator="tf_cardio.experiments.cvae.evaluation:evaluate_interpolation",
        exporter="",
        problem=_SHAPES,
    ),
    "dnls_recommended": Model(
        SegmenterSettings,
        "recommended/dnls",
        "tf_cardio.models.segmenter.network:RecommendedNetwork",
        "tf_cardio.models.segmenter.task:RecommendedTask",
        "tf_cardio.models.segmenter.pipeline:load_segmenter",
        "tf_cardio.models.segmenter.evaluation:evaluate",
        "tf_cardio.models.segmenter.serving:signatures",
        adapting="recommended/adapt",
    ),
    "long_axis": Model(
        LongAxisSettings,
        "recommended/long_axis",
        "tf_cardio.models.long_axis.network:LongAxisNetwork",
        "tf_cardio.models.long_axis.task:LongAxisTask",
        "tf_cardio.models.long_axis.labeller:load_labeller",
        "tf_cardio.models.long_axis.serving:evaluate",
        "tf_cardio.models.long_axis.serving:signatures",
    ),
    "surface_net": Model(
        SurfaceSettings,
        "recommended/reconstruction",
        "tf_cardio.models.reconstructor.network:SurfaceNet",
        "tf_cardio.models.reconstructor.task:SurfaceTask",
        "tf_cardio.models.reconstructor.serving:load_reconstructor",
        "tf_cardio.models.reconstructor.evaluation:evaluate",
        "tf_cardio.models.reconstructor.serving:signatures",
    ),
}
# Every setting of any model. Where models share a name, the first one's help and choices show.
FIELDS: dict[str, dataclasses.Field] = {}
for _model in MODELS.values():
    FIELDS |= {f.name: f for f in dataclasses.fields(_model.settings) if f.name not in FIELDS}
# Those that say what a method is shown and is scored on.
PROBLEM_SETTINGS = (*Settings.names(), "views", "regions")


def row_of(name: str) -> Model:
    if name not in MODELS:
        raise CardioError(f"--model={name} is not allowed; give one of {', '.join(MODELS)}.")
    return MODELS[name]


def code(name: str, uses_tensorflow: bool = True) -> Any:
    """What a cell of the table names."""
    if uses_tensorflow:
        start_tensorflow()
    return pkgutil.resolve_name(name)


def new_settings(values: Mapping[str, Any], optional: Collection[str] = ()) -> Any:
    """The settings of `values["model"]`. Another model's is an error, unless it is `optional`."""
    kind = row_of(values["model"]).settings
    names = kind.names()
    if refused := sorted(values.keys() - {*names, *optional}):
        raise CardioError(f"--{refused[0]} doesn't apply to --model={values['model']}; drop it.")
    own: Any = {k: tuple(v) if type(v) is list else v for k, v in values.items() if k in names}
    return kind(**own)
