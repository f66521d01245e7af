"""Training any model from its settings."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.core.runtime import start_tensorflow
from tf_cardio.core.settings import Settings, TrainingSettings
from tf_cardio.core.storage import Place
from tf_cardio.datasets import cohorts
from tf_cardio.experiments import folders, table
from tf_cardio.training import finished, model_folder, turns
from tf_cardio.training.model_folder import RECORD, Record

if TYPE_CHECKING:
    from tf_cardio.training.task import Task


def train(settings: Settings, model_dir: Place) -> None:
    """Trains in `model_dir`, or carries on there. Bad settings fail before TensorFlow loads."""
    model_dir = storage.place(model_dir)
    cohort = cohorts.load_cohort(settings)
    for name in ("train", "validation"):
        if not cohort[name]:
            raise CardioError(f"No subject is left for the {name} split; add some, or a split.csv.")
    record = _reconcile(model_dir, settings, cohorts.subjects_of(cohort))
    if not isinstance(settings, TrainingSettings):
        model_folder.write_record(model_dir, record)
        return
    if finished.is_sealed(model_dir, settings):
        say(finished.notice(model_dir, settings))
        return
    start_tensorflow()
    import tensorflow as tf

    from tf_cardio.training import loop, strategy

    devices = strategy.choose_strategy(settings.cpu_replicas)
    for line in strategy.describe(devices):
        say(line)
    task = new_task(settings, cohort)
    with turns.locked(model_dir) if strategy.is_chief(devices) else contextlib.nullcontext():
        try:
            loop.Trainer(task, devices, model_dir, record).run()
            if strategy.is_chief(devices):
                task.finish(model_dir)
                finished.seal(model_dir, settings)
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError):
            raise CardioError("A worker was lost; start every worker again to carry on.") from None
        except tf.errors.ResourceExhaustedError:
            raise CardioError(
                "Memory or disk ran out; free some and carry on, or lower --batch_size."
            ) from None


def new_task(settings: Settings, cohort: cohorts.Cohort) -> "Task":
    model = table.MODELS[settings.model]
    return table.code(model.task)(table.code(model.network), settings, cohort)


def _reconcile(folder: Place, settings: Settings, split: dict[str, list[str]]) -> Record:
    """The record for training in `folder`. Refuses one that holds anything else."""
    if model_folder.locate(folder) != folder:
        raise CardioError(f"{folder} names a shipped model; train in another --model_dir.")
    # Another worker may write the record between two looks, so the files are listed first.
    is_occupied = any(
        path.name != model_folder.FLAGS and not path.name.startswith(".")
        for path in storage.children(folder)
    )
    if not (folder / RECORD).is_file():
        if is_occupied:
            raise CardioError(f"{folder} holds other files; give a new or empty --model_dir.")
        if origin := getattr(settings, "init_from", ""):
            split = split | {"inherited": sorted(folders.read_record(storage.place(origin)).seen)}
        return Record(settings, split, getattr(settings, "steps", 0))
    stored = folders.read_record(folder)
    differences = stored.settings.conflicts_with(settings) or [
        f"{name} subjects differ in {', '.join(changed[:3])}"
        for name in split
        if (changed := sorted(set(split[name]) ^ set(stored.split[name])))
    ]
    if differences:
        raise CardioError(
            f"{folder} holds another run ({'; '.join(differences)}); repeat its settings with "
            f"--flagfile={folder / model_folder.FLAGS}, or give a new --model_dir."
        )
    return dataclasses.replace(stored, settings=settings)
