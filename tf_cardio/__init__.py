"""Cardiac MR segmentation (DNLS) and 3D reconstruction (CVAE) in TensorFlow."""

__version__ = "0.1.0"
