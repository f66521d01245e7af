"""Keras layers that both methods use."""
