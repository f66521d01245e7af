"""Flags to frozen settings to one call. Nothing here imports TensorFlow before it must."""
