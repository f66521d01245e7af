"""The base of the models that have arguments."""

import inspect
from typing import Any

import keras


class ConfiguredModel(keras.Model):
    """Saves each argument of `__init__` from the attribute of the same name.

    Keras's automatic config gives a subclassed model's default values, not the ones it was given.
    """

    def get_config(self) -> dict[str, Any]:
        names = set(inspect.signature(type(self).__init__).parameters) - {"self", "kwargs"}
        return super().get_config() | {name: getattr(self, name) for name in names}
