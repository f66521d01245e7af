"""Cardiac MR segmentation (DNLS) and 3D reconstruction (CVAE) in TensorFlow."""

from typing import TYPE_CHECKING, Any

from tf_cardio.errors import CardioError

if TYPE_CHECKING:
    from tf_cardio.reconstruction import reconstruct
    from tf_cardio.segmentation import segment

__version__ = "0.1.0"

__all__ = ["CardioError", "reconstruct", "segment"]


def __getattr__(name: str) -> Any:
    # On demand, so that `tf-cardio --help` loads no numerical library.
    if name == "segment":
        from tf_cardio.segmentation import segment

        return segment
    if name == "reconstruct":
        from tf_cardio.reconstruction import reconstruct

        return reconstruct
    raise AttributeError(f"module 'tf_cardio' has no attribute {name!r}")
