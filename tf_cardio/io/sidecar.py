"""What a converter such as dcm2niix recorded of a NIfTI file, in its header or in JSON."""

import dataclasses
import json
import math
import re
from pathlib import Path
from typing import Any

from nibabel import Nifti1Header, Nifti1Pair
from nibabel.spatialimages import SpatialImage

from tf_cardio.core.errors import CardioError
from tf_cardio.io import vitals
from tf_cardio.io.subject import stem

_FRAME_INTERVAL_RANGE_MS = (5.0, 250.0)
_MAX_BYTES = 1_000_000
_DCM2NIIX_DESCRIPTION = re.compile(rb"TE=([\d.]+);Time=([\d.]+)")


@dataclasses.dataclass(frozen=True)
class Sidecar:
    """Fields by their BIDS names. Its text can name the patient, so only numbers may leave."""

    fields: dict[str, Any] = dataclasses.field(repr=False)

    def number(self, key: str) -> float:
        """Zero if it is not stated."""
        value = self.fields.get(key)
        return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0

    def text(self, key: str) -> str:
        return str(self.fields.get(key) or "")

    def words(self, key: str) -> list[str]:
        return re.findall(r"\w+", self.text(key))

    @property
    def is_converted(self) -> bool:
        return "SeriesNumber" in self.fields or "ConversionSoftware" in self.fields

    @property
    def beat_ms(self) -> float:
        """The R-R interval, which Siemens puts in a comment. Zero if it is not stated."""
        found = re.match(r"RR (\d{3,4})\b", self.text("ImageComments"))
        return float(found[1]) if found else 0.0

    @property
    def bsa_m2(self) -> float | None:
        return vitals.body_surface_m2(self.number("PatientSize"), self.number("PatientWeight"))

    def frame_interval_ms(self, header: Nifti1Header) -> float | None:
        """Between the frames of the file that has this header."""
        frames, pixdim = math.prod(header.get_data_shape()[3:]), float(header["pixdim"][4])
        if frames < 2:
            return None
        # For a file of several frames, dcm2niix gives the time from the first to the last.
        candidates = [self.number("TriggerDelayTime") / (frames - 1)]
        if "RETRO" in self.words("ImageType"):
            candidates.append(self.beat_ms / frames)
        # Converters put the repetition time in pixdim.
        is_repetition_time = math.isclose(pixdim, self.number("RepetitionTime"), rel_tol=1e-4)
        if not (self.is_converted or is_repetition_time):
            # The time unit in a header is often unset or wrong, and the size tells it.
            candidates += [pixdim * 1000, pixdim, pixdim / 1000]
        shortest, longest = _FRAME_INTERVAL_RANGE_MS
        return next((ms for ms in candidates if shortest <= ms <= longest), None)


def original_stem(path: Path) -> str:
    """dcm2niix saves unevenly spaced slices as they are, and again resampled as `_Eq_1`."""
    return re.sub(r"_Eq_\d+$", "", stem(path))


def sidecar_path(path: Path) -> Path:
    return path.with_name(f"{original_stem(path)}.json")


def read_sidecar(image: SpatialImage, path: Path | None) -> Sidecar:
    """Empty for an image that no converter wrote."""
    fields: dict[str, Any] = {}
    description = bytes(image.header["descrip"]) if isinstance(image, Nifti1Pair) else b""
    if found := _DCM2NIIX_DESCRIPTION.match(description):
        fields = {"ConversionSoftware": "dcm2niix", "AcquisitionTime": found[2].decode().zfill(10)}
    if path is None:
        return Sidecar(fields)
    if fields and (trigger := re.search(r"_t(\d+)[a-z]?$", original_stem(path))):
        fields["TriggerDelayTime"] = int(trigger[1])
    if (beside := sidecar_path(path)).is_file():
        try:
            with beside.open("rb") as file:
                fields |= json.loads(file.read(_MAX_BYTES), strict=False)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise CardioError(
                f"{beside} is not a readable JSON sidecar; convert the scan again, or remove it."
            ) from error
    return Sidecar(fields)
