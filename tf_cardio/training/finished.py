"""Knowing without TensorFlow that a run has nothing left to do."""

import hashlib
from pathlib import Path

from tf_cardio.core import files, own_files, storage
from tf_cardio.core.settings import TrainingSettings
from tf_cardio.core.storage import Place

SEAL = ".finished"


def seal(folder: Place, settings: TrainingSettings) -> None:
    """Not at a URL, which takes TensorFlow to read anyway."""
    if isinstance(folder, Path):
        files.write_text(folder / SEAL, _state(folder, settings))


def is_sealed(folder: Place, settings: TrainingSettings) -> bool:
    """Whether training ended here at these steps, and no file has changed since."""
    if not (folder / SEAL).is_file():
        return False
    return (folder / SEAL).read_bytes() == _state(folder, settings).encode()


def notice(folder: Place, settings: TrainingSettings) -> str:
    return f"{folder} is trained to step {settings.steps}; a larger --steps extends it."


def _state(folder: Place, settings: TrainingSettings) -> str:
    paths = [*storage.children(folder), *storage.children(folder / "checkpoints")]
    digests = [(p.name, own_files.digest(p)) for p in paths if p.is_file() and p.name[0] != "."]
    state = settings.steps, settings.missing_extra(), sorted(digests)
    return hashlib.sha256(repr(state).encode()).hexdigest()
