"""A model folder with the settings of its own kind, and the model in it, ready for use."""

import functools
import hashlib
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tf_cardio
from tf_cardio.core import own_files, storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings
from tf_cardio.core.storage import Place, Url
from tf_cardio.datasets.case import file_identity
from tf_cardio.experiments import table
from tf_cardio.training import model_folder
from tf_cardio.training.model_folder import FORMAT_VERSION, RECORD, Record

# What the networks of a version-1 record have for the arguments that were added since.
_FIRST_ARGUMENTS = {"has_omission": False, "has_rv": False}
# Threads that want one model at once must not each load it.
_LOADING = threading.Lock()


def stored_settings(content: Mapping[str, Any]) -> Settings:
    """From a model.json or a summary.json. Version 1 of both held every model's settings."""
    is_all_in_one = content["format_version"] == 1
    return table.new_settings(content["settings"], table.FIELDS if is_all_in_one else ())


def has_record(folder: Place) -> bool:
    return (model_folder.locate(folder) / RECORD).is_file()


def read_record(folder: Place) -> Record:
    path = model_folder.locate(folder) / RECORD
    if not has_record(folder):
        names = " or ".join(model_folder.SHIPPED)
        raise CardioError(f"{folder} has no {RECORD}; give a folder that `train` wrote, {names}.")
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise CardioError(f"{folder} was written by a newer tf_cardio; upgrade to open it.")
        settings, architecture = stored_settings(content), content.get("architecture")
        if content["format_version"] == 1:
            architecture = {
                k: _FIRST_ARGUMENTS.get(k, v) for k, v in settings.architecture().items()
            }
        return Record(settings, content["split"], content["planned_steps"], architecture)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CardioError(f"{path} is damaged; restore it, or train in a new folder.") from None


def fingerprint(model_dir: Place | None, shipped: str) -> str:
    """Changes whenever the answers could. The model must do the job of `shipped`, its default."""
    folder = model_folder.locate(model_dir or shipped)
    settings, default = (read_record(f).settings for f in (folder, model_folder.SHIPPED[shipped]))
    if _job(settings) != (job := _job(default)):
        raise CardioError(f"{folder} holds a {settings.model} model; give one that {job}.")
    path = model_folder.best_model_path(folder) if table.MODELS[settings.model].network else None
    weights = path and _digest(path)
    identity = tf_cardio.__version__, weights, settings.fixed()
    return hashlib.sha256(repr(identity).encode()).hexdigest()


def _job(settings: Settings) -> str:
    if settings.takes_views:
        return "labels long-axis views"
    return "segments" if settings.needs_images else "reconstructs"


def _digest(path: Place) -> str:
    """A file on a disk is read again only once its size or date changes."""
    if isinstance(path, Url):
        return own_files.digest(path)
    return _remembered_digest(path.resolve(), file_identity(path))


@functools.lru_cache(maxsize=8)
def _remembered_digest(path: Path, identity: str) -> str:
    return own_files.digest(path)


def _loaded(shipped: str, model_dir: str | os.PathLike | Url | None) -> Any:
    """A model stays loaded until it changes on disk."""
    folder = None if model_dir is None else storage.place(model_dir)
    with _LOADING:
        return _load(model_folder.locate(folder or shipped), fingerprint(folder, shipped))


load_segmenter = functools.partial(_loaded, "shipped/segmenter")
load_long_axis = functools.partial(_loaded, "shipped/long_axis")
load_reconstructor = functools.partial(_loaded, "shipped/reconstructor")


@functools.lru_cache(maxsize=4)
def _load(folder: Place, fingerprint: str) -> Any:
    settings = read_record(folder).settings
    model = table.MODELS[settings.model]
    return table.code(model.loader, bool(model.network))(folder, settings)
