"""The folder that records a trained model. Only `load_model` needs TensorFlow."""

import contextlib
import dataclasses
import importlib.metadata
import io
import json
import os
import platform
import shutil
import sys
import textwrap
import zipfile
import zlib
from pathlib import Path
from typing import Any

import tf_cardio
from tf_cardio.core import files, own_files, storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.runtime import require_keras, start_tensorflow
from tf_cardio.core.settings import Settings, flag_text
from tf_cardio.core.storage import Place, Url

FORMAT_VERSION = 2
RECORD = "model.json"
BEST_MODEL = "model.keras"
LAST_MODEL = "last.keras"
HISTORY = "history.csv"
FLAGS = "flags.cfg"
TUNED_CRF = "crf.json"
INTERVALS = "intervals.json"
TRAINED = (BEST_MODEL, LAST_MODEL, HISTORY)
_DIR = Path(tf_cardio.__file__).parent / "weights"
# A name is its folder's, except that users know the first two folders by their paths.
_NAMES = {"dnls": "segmenter", "surface_net": "reconstructor", "paper_dnls": "dnls"}
_FOLDERS = sorted(path.parent for path in _DIR.glob(f"*/{RECORD}"))
SHIPPED = {f"shipped/{_NAMES.get(folder.name, folder.name)}": folder for folder in _FOLDERS}
_LIBRARIES = ("keras", "numpy", "scipy", "nibabel")


@dataclasses.dataclass(frozen=True)
class Record:
    """
    Attributes:
        split: The subjects of `train`, `validation` and `test`. With --init_from, `inherited`
            has those that the starting model had seen.
        planned_steps: The first `--steps`. Stages keep their places when a run is extended.
        architecture: The arguments of a model that was begun with others than a new one gets.
    """

    settings: Settings
    split: dict[str, list[str]]
    planned_steps: int
    architecture: dict[str, Any] | None = None

    @property
    def seen(self) -> set[str]:
        return {subject for name in self.split if name != "test" for subject in self.split[name]}


def locate(folder: str | os.PathLike | Url) -> Place:
    """The folder of a shipped model's name. Any other folder is itself."""
    place = storage.place(folder)
    if isinstance(place, Url) or (place / RECORD).is_file():
        return place
    return SHIPPED.get(place.as_posix(), place)


def write_record(folder: Place, record: Record) -> None:
    versions = {"tf_cardio": tf_cardio.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    # Its builds are installed under many names, and a model that learns nothing never loads it.
    if tensorflow := sys.modules.get("tensorflow"):
        versions["tensorflow"] = tensorflow.__version__
    content = {
        "format_version": FORMAT_VERSION,
        "settings": record.settings.absolute(),
        "planned_steps": record.planned_steps,
        "architecture": record.architecture,
        "versions": versions,
        "split": record.split,
    }
    if (folder / RECORD).is_file() and not (folder / own_files.LEDGER).exists():
        _adopt_first_version(folder)
    with own_files.writing(folder) as draft:
        files.write_json(draft.path / RECORD, content)
        files.write_text(draft.path / FLAGS, _flagfile(content["settings"]))


def _flagfile(values: Any) -> str:
    return "".join(f"{flag_text(*item)}\n" for item in values.items())


def _adopt_first_version(folder: Place) -> None:
    """Version 0.1 kept no ledger. Its two records agree, and a checkpoint follows each model."""
    dates = {path: path.stat().st_mtime for path in storage.children(folder)}
    checkpoints = storage.children(folder / "checkpoints")
    saved = max((path.stat().st_mtime for path in checkpoints), default=0)
    names = [name for name in TRAINED if dates.get(folder / name, 0) < saved + 60]
    flags = _flagfile(json.loads((folder / RECORD).read_bytes())["settings"]).encode()
    if folder / FLAGS in dates and (folder / FLAGS).read_bytes() == flags:
        names += [RECORD, FLAGS]
    own_files.adopt(folder, names)


def read_history(folder: Place) -> list[dict[str, float]]:
    """A row for each validation."""
    rows = files.read_csv(folder / HISTORY) if (folder / HISTORY).is_file() else []
    try:
        return [
            {key: float(cell) for key, cell in row.items() if cell} | {"step": int(row["step"])}
            for row in rows
        ]
    except (ValueError, KeyError, TypeError):
        raise CardioError(f"{folder / HISTORY} is damaged; restore it or delete it.") from None


def save_model(model: Any, folder: Place, is_best: bool, history: list[dict[str, float]]) -> None:
    with own_files.writing(folder) as draft:
        model.save(draft.path / LAST_MODEL)
        if is_best:
            shutil.copyfile(draft.path / LAST_MODEL, draft.path / BEST_MODEL)
        files.write_csv(draft.path / HISTORY, history)


def best_model_path(folder: Place) -> Place:
    if not (folder / BEST_MODEL).is_file():
        raise CardioError(f"{folder} has no {BEST_MODEL} yet; run its `train` command again.")
    return folder / BEST_MODEL


def load_model(folder: str | os.PathLike | Url) -> Any:
    """The Keras model that did best on the validation subjects, or that in a `.keras` file."""
    start_tensorflow()
    require_keras()
    import keras
    import tensorflow as tf

    path = locate(folder)
    if not (path.name.endswith(".keras") and path.is_file()):
        path = best_model_path(path)
    with storage.on_disk(path) as copy:
        try:
            # The package knows where each model's class lives, and importing one registers it.
            getattr(tf_cardio, _config(copy)["class_name"], None)
            model = keras.saving.load_model(copy, compile=False)
            _require_stored_weights(model, copy)
            return model
        except (MemoryError, tf.errors.ResourceExhaustedError):
            raise CardioError(f"Memory ran out while loading {path}; free some.") from None
        except Exception as error:
            raise _load_failure(path, error) from error


def _require_stored_weights(model: Any, path: Path) -> None:
    """Keras may leave a layer as it was initialised, with a warning or without."""
    import h5py

    stored = set()

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            stored.add(item[...].tobytes())

    with h5py.File(io.BytesIO(zipfile.Path(path, "model.weights.h5").read_bytes())) as file:
        file.visititems(note)
    if count := sum(weight.numpy().tobytes() not in stored for weight in model.weights):
        raise ValueError(f"{count} of the model's weights did not come from the file")


def _load_failure(path: Place, error: Exception) -> CardioError:
    """Keras raises ValueError whatever is wrong, so the archive's checksums decide on damage."""
    stored = io.BytesIO(path.read_bytes())
    try:
        is_whole = zipfile.ZipFile(stored).testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        is_whole = False
    if not is_whole:
        return CardioError(f"{path} is damaged or cut short; fetch it again from where it came.")
    cause = textwrap.shorten(f"{type(error).__name__}: {error}", 300)
    return CardioError(
        f"{path} is intact, but Keras {importlib.metadata.version('keras')} can't load it here "
        f"({cause}); compare your libraries with the versions in {RECORD}."
    )


def _config(path: Place) -> dict[str, Any]:
    return json.loads(zipfile.Path(io.BytesIO(path.read_bytes()), "config.json").read_bytes())


def stored_config(folder: Place) -> dict[str, Any] | None:
    """The arguments of the folder's model, which may be older than those of a new one."""
    with contextlib.suppress(FileNotFoundError, zipfile.BadZipFile):
        return _config(folder / BEST_MODEL)["config"] | {"dtype": None}
    return None


def best_step(folder: Place) -> int | None:
    """The step whose weights `load_model` gives, or None if the folder has no history."""
    history = read_history(folder)[::-1]
    if not history:
        return None
    best, last = best_model_path(folder), folder / LAST_MODEL
    if not (last.is_file() and best.read_bytes() == last.read_bytes()):
        history.sort(key=lambda row: -row["validation_dice"])
    return int(history[0]["step"])
