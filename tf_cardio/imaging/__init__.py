"""Scans and label maps in patient space."""
