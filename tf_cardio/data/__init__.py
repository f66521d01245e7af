"""Datasets, splits, augmentation and phantoms: arrays out, no model knowledge."""
