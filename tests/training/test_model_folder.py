import io
import json
import re
import shutil
import zipfile

import h5py
import pytest

from tf_cardio.core import files
from tf_cardio.core.errors import CardioError
from tf_cardio.training import model_folder


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(model_folder.SHIPPED["shipped/segmenter"], tmp_path / "model")


def failure(folder):
    with pytest.raises(CardioError) as caught:
        model_folder.load_model(folder)
    assert "last.keras" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("spoil", [lambda b: b[:300], lambda b: b"", lambda b: b[:400] + b[900:]])
def test_spoilt_file_is_called_damaged(folder, spoil):
    (folder / "model.keras").write_bytes(spoil((folder / "model.keras").read_bytes()))
    assert "model.keras is damaged" in failure(folder)


def test_intact_file_of_an_unknown_class_is_not(folder):
    with zipfile.ZipFile(folder / "model.keras", "w") as archive:
        config = {"module": "elsewhere", "class_name": "Newer", "config": {}}
        archive.writestr("config.json", json.dumps(config))
    assert "is intact" in (message := failure(folder)) and "Newer" in message


@pytest.mark.filterwarnings("ignore:Skipping nested")
def test_layers_that_the_file_lacks_are_not_left_random(folder):
    """As Keras before 3.15 saves a U-Net. Keras 3.16 loads that with a mere warning."""
    with zipfile.ZipFile(folder / "model.keras") as archive:
        parts = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
    with h5py.File(parts["model.weights.h5"], "r+") as weights:
        del weights[weights.visit(lambda name: name if name.endswith("/container") else None)]
    with zipfile.ZipFile(folder / "model.keras", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.getvalue())
    assert re.search("12 of the model's weights did not|could not be loaded", failure(folder))


@pytest.mark.parametrize(("library", "version"), [("keras", "3.14.1"), ("tensorflow", "2.9.0")])
def test_old_library_is_refused(folder, monkeypatch, library, version):
    monkeypatch.setattr(f"{library}.__version__", version)
    assert version in failure(folder)


def test_lack_of_memory_is_named(folder, monkeypatch):
    def load(*_, **__):
        raise MemoryError

    monkeypatch.setattr("keras.saving.load_model", load)
    assert "Memory ran out" in failure(folder)


def test_step_is_that_of_the_weights_in_model_keras(tmp_path):
    assert model_folder.best_step(tmp_path) is None
    rows = [{"step": s, "validation_dice": d} for s, d in enumerate((0.2, 0.9, 0.9, 0.5), 1)]
    files.write_csv(tmp_path / "history.csv", rows)
    (tmp_path / "model.keras").write_text("third")
    (tmp_path / "last.keras").write_text("forth")
    assert model_folder.best_step(tmp_path) == 3
    shutil.copyfile(tmp_path / "last.keras", tmp_path / "model.keras")
    assert model_folder.best_step(tmp_path) == 4
