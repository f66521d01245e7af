"""The reconstructor's settings."""

import dataclasses

from tf_cardio.core.settings import ShapeSettings


@dataclasses.dataclass(frozen=True)
class SurfaceSettings(ShapeSettings):
    def architecture(self) -> dict[str, bool]:
        return {"has_rv": True}
