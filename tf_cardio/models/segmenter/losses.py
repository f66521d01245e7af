"""The recommended networks' loss: DNLS's eq. 4, plus soft Dice.

Logits come as planes, (outputs, batch, H, W): a softmax over a last axis of four would take a fifth
of a training step.
"""

from keras import ops

from tf_cardio.layers.replicas import Tensor, replica_count, share_of_mean, sum_over_replicas
from tf_cardio.models.segmenter.network import (
    EDGES,
    LABEL_COUNT,
    OMISSION,
    log_softmax,
    region_logits,
)
from tf_cardio.papers.dnls.eq4_to_6_losses import edge_labels, edge_loss


def objective(
    R: Tensor, planes: Tensor, alpha: float, is_by_expert: Tensor = 0, is_undisputed: Tensor = 0
) -> dict[str, Tensor]:
    """`loss` and its terms, for labels R (batch, H, W).

    Args:
        is_by_expert: (batch, 1, 1), 1 where R was drawn by an expert, who may omit a basal slice.
        is_undisputed: (batch, 1, 1), 1 where R is the anatomy, whoever drew it.
    """
    Y = ops.stack([ops.cast(label == R, "float32") for label in range(LABEL_COUNT)])
    log_P = log_softmax(region_logits(planes, is_by_expert))
    terms = {
        "region_loss": share_of_mean(-ops.sum(Y * log_P, axis=0)),
        "dice_loss": dice_loss(Y, ops.exp(log_P)),
    }
    if planes.shape[0] > OMISSION:
        misfit = -ops.sum(Y * log_softmax(region_logits(planes, 0)), axis=0)
        terms["anatomy_loss"] = share_of_mean(misfit * is_undisputed)
    L_E = edge_loss(edge_labels(R), planes[EDGES])
    return {"loss": sum(terms.values()) + alpha * L_E, "edge_loss": L_E, **terms}


def dice_loss(Y: Tensor, P: Tensor) -> Tensor:
    """1 − soft Dice of planes (labels, batch, H, W) over the global batch, without background."""
    overlap, total = (sum_over_replicas(ops.sum(x, axis=(1, 2, 3))) for x in (P * Y, P + Y))
    return (1 - ops.mean(((2 * overlap + 1) / (total + 1))[1:])) / replica_count()
