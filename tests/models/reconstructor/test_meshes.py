"""Meshes and their motion, from hearts whose shape is known. VTK is the judge of crossing."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersModeling import vtkCollisionDetectionFilter
from vtkmodules.vtkIOLegacy import vtkPolyDataReader

from tf_cardio.imaging import rays
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.pose import cavity_pose
from tf_cardio.models.reconstructor import motion, rv_rays
from tf_cardio.models.reconstructor.interface import certain
from tf_cardio.models.reconstructor.meshes import meshes_of
from tf_cardio.models.reconstructor.posterior import sound
from tf_cardio.models.reconstructor.ventricle import RightVentricle, Ventricle
from tf_cardio.phantom import scans

LABELS = {"cavity": 1, "myocardium": 2, "rv_cavity": 3}
GROUPS = "healthy", "pulmonary_hypertension"


@functools.cache
def known(group):
    """A phantom, its voxels, and the same on the rays."""
    heart = scans.generate_heart(3, group)
    labels = scans.label_volume(heart, 0, 1.5)
    pose = cavity_pose(labels)
    radii = sound(rays.radii_of(labels, pose))
    rv = RightVentricle.of(rv_rays.maps_of(labels, pose, 1), 1, radii)
    return heart, labels, Ventricle(pose, certain(radii), rv=rv)


def crossings(first, second, folder):
    judge = vtkCollisionDetectionFilter(box_tolerance=0, cell_tolerance=0)
    for index, mesh in enumerate((first, second)):
        mesh.save(folder / "mesh.vtk")
        reader = vtkPolyDataReader(file_name=str(folder / "mesh.vtk"))
        reader.Update()
        judge.SetInputData(index, reader.GetOutput())
        judge.SetMatrix(index, vtkMatrix4x4())
    judge.Update()
    return judge.GetNumberOfContacts()


@pytest.mark.parametrize("group", GROUPS)
def test_the_rays_hold_the_rv(group):
    _, labels, ventricle = known(group)
    found = ventricle.at(labels.points_mm(np.ones(labels.array.shape, bool))[::7].T).labels
    assert dice(found == 3, labels.array.ravel()[::7] == 3) > 0.95


@pytest.mark.parametrize("group", GROUPS)
def test_meshes_are_closed_outward_in_place_and_apart(group, tmp_path):
    heart, labels, ventricle = known(group)
    meshes = meshes_of(ventricle)
    for name, label in LABELS.items():
        faces, true_mm = meshes[name].faces, labels.points_mm(labels.array == label)
        edges = collections.Counter(zip(faces.flat, np.roll(faces, 1, 1).flat, strict=True))
        assert all(count == 1 == edges[b, a] for (a, b), count in edges.items())
        assert len(meshes[name].vertices_mm) - len(edges) / 2 + len(faces) == 2
        corners = meshes[name].vertices_mm[faces]
        parts_ml = np.linalg.det(corners) / 6000
        assert parts_ml.sum() == pytest.approx(len(true_mm) * labels.voxel_ml, rel=0.04)
        centre = parts_ml @ corners.sum(1) / 4 / parts_ml.sum()
        np.testing.assert_allclose(centre, true_mm.mean(0), atol=0.7)
    thickness_mm = np.median(meshes["myocardium"].wall_thickness_mm)
    assert thickness_mm == pytest.approx(heart.wall_mm, rel=0.2)
    assert not any(crossings(*two, tmp_path) for two in itertools.combinations(meshes.values(), 2))
    moved = dataclasses.replace(meshes["cavity"], vertices_mm=meshes["cavity"].vertices_mm + 1)
    assert crossings(moved, meshes["myocardium"], tmp_path)


def test_a_vertex_is_the_same_place_in_every_heart():
    ventricle = known("healthy")[2]
    meshes, other = (meshes_of(known(group)[2]) for group in GROUPS)
    pose = np.eye(4)
    pose[:3] = np.c_[Rotation.random(rng=0).as_matrix(), [40, -20, 10]]
    rv = RightVentricle(0.8 * ventricle.rv.maps, 1)
    smaller = meshes_of(Ventricle(pose, certain(0.8 * ventricle.posterior.radii), rv=rv))
    back = ventricle.pose @ np.diag([1.25, 1.25, 1.25, 1]) @ np.linalg.inv(pose)
    for name, mesh in meshes.items():
        np.testing.assert_array_equal(mesh.faces, other[name].faces)
        found = smaller[name].vertices_mm @ back[:3, :3].T + back[:3, 3]
        assert np.linalg.norm(found - mesh.vertices_mm, axis=1).mean() < 0.3


@pytest.mark.parametrize("count", [25, 50])
def test_steadying_takes_out_jitter_and_keeps_the_stroke(count):
    shape = known("healthy")[2].posterior.radii
    phase = np.arange(count) / count
    # Contraction takes a third of the beat.
    sizes = 0.87 + 0.13 * np.cos(np.pi * np.interp(phase, [0, 0.35, 0.75, 1], [0, 1, 1.8, 2]))
    jitter = 0.01 * (-1) ** np.arange(count)
    frames = [Ventricle(np.eye(4), certain(np.float32(s) * shape)) for s in sizes + jitter]
    frames[3] = None
    steadied = motion.steadied(frames)
    assert steadied[3] is None
    found = np.array([each.posterior.radii[0].mean() for each in steadied[5:-1]]) / shape[0].mean()
    np.testing.assert_allclose(found, sizes[5:-1], atol=0.005)
