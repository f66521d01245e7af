"""Keras layers that both methods use."""

from tf_cardio.core import runtime

# Every model imports this package, however the model itself is reached.
runtime.require_keras()
