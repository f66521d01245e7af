"""What the two networks of Table 1 share: logits for regions, trained by eq. 4."""

from typing import Any

import keras
from keras import ops

from tf_cardio.layers.replicas import Tensor
from tf_cardio.papers.dnls.eq4_to_6_losses import objective
from tf_cardio.papers.fitting import PaperModel


class RegionModel(PaperModel):
    """`fit` takes each pixel's region (n, H, W). A `loss` given to `compile` replaces eq. 4."""

    LEARNING_RATE = 1e-3
    LOSS_OPTIONS = (("alpha", 1.0),)

    def build(self, input_shape: Any = None) -> None:
        self.call(ops.zeros((1, 16, 16, 1)))

    def paper_loss(self, x: Tensor, y: Tensor, y_pred: Any, training: bool) -> Tensor:
        if self.loss:
            return keras.Model.compute_loss(self, x, y, y_pred)
        R = ops.reshape(ops.cast(y, "int32"), ops.shape(x)[:3])
        return objective(R, y_pred, self.alpha)["loss"]

    def compute_metrics(self, x: Tensor, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """Metrics are of the regions, unless the truth too has several outputs."""
        y_pred = y_pred if isinstance(y, dict) else y_pred["regions"]
        return super().compute_metrics(x, y, y_pred, sample_weight)
