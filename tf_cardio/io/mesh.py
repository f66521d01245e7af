"""Closed triangle surfaces."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tf_cardio.core import files


@dataclasses.dataclass(frozen=True, eq=False)
class Mesh:
    """
    Attributes:
        vertices_mm: (n, 3) in RAS+ patient space.
        faces: (m, 3) indices, anticlockwise from outside.
        wall_thickness_mm: (n,), of the LV's wall: 0 in the valves' opening, and on the RV.
    """

    vertices_mm: np.ndarray
    faces: np.ndarray
    wall_thickness_mm: np.ndarray

    def save(self, path: Path | str) -> None:
        """As binary legacy VTK. 3D Slicer takes the coordinate system from its title."""
        _write(Path(path), self._as_vtk())

    def _as_vtk(self) -> bytes:
        points, triangles = len(self.vertices_mm), len(self.faces)
        parts = [
            b"# vtk DataFile Version 4.2\ntf_cardio SPACE=RAS\nBINARY\nDATASET POLYDATA\n",
            b"POINTS %d float\n" % points,
            self.vertices_mm.astype(">f4").tobytes(),
            b"\nPOLYGONS %d %d\n" % (triangles, 4 * triangles),
            np.insert(self.faces, 0, 3, axis=1).astype(">i4").tobytes(),
            b"\nPOINT_DATA %d\nSCALARS wall_thickness_mm float\nLOOKUP_TABLE default\n" % points,
            self.wall_thickness_mm.astype(">f4").tobytes(),
            b"\n",
        ]
        return b"".join(parts)


def save_together(path: Path, meshes: Mapping[int, Mesh]) -> None:
    """In one file, in which each face has its mesh's key as its `label`."""
    parts = list(meshes.values())
    starts = np.cumsum([0, *(len(part.vertices_mm) for part in parts[:-1])])
    whole = Mesh(
        np.concatenate([part.vertices_mm for part in parts]),
        np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=True)]),
        np.concatenate([part.wall_thickness_mm for part in parts]),
    )
    labels = np.repeat(list(meshes), [len(part.faces) for part in parts]).astype(np.uint8)
    heading = b"CELL_DATA %d\nSCALARS label unsigned_char\nLOOKUP_TABLE default\n" % len(labels)
    _write(path, whole._as_vtk() + heading + labels.tobytes() + b"\n")


def save_series(path: Path, times: Mapping[str, float]) -> None:
    """ParaView's index of a time series, from each file's path, relative to it, to its time."""
    entries = [{"name": name, "time": time} for name, time in times.items()]
    files.write_json(path, {"file-series-version": "1.0", "files": entries})


def _write(path: Path, content: bytes) -> None:
    with files.replacing(path) as temporary:
        temporary.write_bytes(content)
