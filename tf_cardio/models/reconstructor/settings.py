"""The reconstructor's settings."""

import dataclasses

from tf_cardio.core.settings import ShapeSettings, setting


@dataclasses.dataclass(frozen=True)
class SurfaceSettings(ShapeSettings):
    example_uses: int = setting(
        6, "How often the reconstructor learns from each example that it makes.", at_least=1
    )

    def architecture(self) -> dict[str, bool]:
        return {"has_rv": True}
