"""Ventricles drawn from the MESA shape model."""

import collections

import numpy as np
import pytest

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import mesa


def test_the_cavity_fills_the_models_endocardium(shared_data):
    ed, es = (case.read_labels() for case in mesa.find_cases(shared_data / "mesa_lv")[:2])
    model = np.load(shared_data / "mesa_lv/model.npz")
    edges = list(
        zip(model["endo_faces"].flat, np.roll(model["endo_faces"], 1, 1).flat, strict=True)
    )
    uses = collections.Counter(map(frozenset, edges))
    is_on_rim = [uses[frozenset(edge)] == 1 for edge in edges]
    for labels, phase in ((ed, "ED"), (es, "ES")):
        offsets = np.tensordot(model[f"{phase}_scores"][0], model[f"{phase}_modes"], 1)
        corners = (model[f"{phase}_mean_mm"] + offsets)[model["endo_faces"]]
        # Cones from the middle of the open base, at negative x, close the surface.
        base = corners.reshape(-1, 3)[is_on_rim]
        base = base[base[:, 0] < 0].mean(0)
        mesh_ml = abs(np.linalg.det(corners - base).sum()) / 6000
        assert (labels.array == 1).sum() * labels.voxel_ml == pytest.approx(mesh_ml, rel=0.02)


def test_another_file_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", mean=np.zeros(3))
    with pytest.raises(CardioError, match="not the MESA shape model"):
        mesa.find_cases(tmp_path)
