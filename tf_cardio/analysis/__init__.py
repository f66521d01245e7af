"""Metrics, statistics, clinical measurements, figures and pages."""
