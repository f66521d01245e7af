"""Ventricles drawn from the MESA shape model."""

import numpy as np
import pytest
from scipy import spatial

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import mesa


def test_the_cavity_fills_the_models_endocardium(shared_data):
    ed, es = (case.read_labels() for case in mesa.find_cases(shared_data / "mesa_lv")[:2])
    model = np.load(shared_data / "mesa_lv/model.npz")
    for labels, phase in ((ed, "ED"), (es, "ES")):
        offsets = np.tensordot(model[f"{phase}_scores"][0], model[f"{phase}_modes"], 1)
        points = (model[f"{phase}_mean_mm"] + offsets)[np.unique(model["endo_faces"])]
        share = (
            (labels.array == 1).sum() * labels.voxel_ml * 1000 / spatial.ConvexHull(points).volume
        )
        assert 0.88 < share < 1.01


def test_another_file_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", mean=np.zeros(3))
    with pytest.raises(CardioError, match="not the MESA shape model"):
        mesa.find_cases(tmp_path)
