"""Training losses. Each is a sum, so that the caller can divide by a count over all workers."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

MASKED = -1
_MATCHING_TEMPERATURE = 0.07


def ordinal_loss(
    logits_BPV: Tensor,
    target_BP: Tensor,
    levels_V: Tensor,
    mse_share: float = 0.5,
    class_weight_PV: Tensor | None = None,
) -> Tensor:
    """The paper's blend of squared error on the expected level and cross-entropy. Targets index `levels_V`."""
    known_BP, safe_BP = target_BP != MASKED, target_BP.clamp_min(0)
    log_probs_BPV = logits_BPV.log_softmax(2)
    squared_BP = (log_probs_BPV.exp() @ levels_V - levels_V[safe_BP]) ** 2
    entropy_BP = -log_probs_BPV.gather(2, safe_BP[..., None])[..., 0]
    loss_BP = mse_share * squared_BP + (1 - mse_share) * entropy_BP
    if class_weight_PV is not None:
        loss_BP = loss_BP * class_weight_PV.gather(1, safe_BP.T).T
    return (loss_BP * known_BP).sum()


def matching_loss(reply_BH: Tensor, client_CH: Tensor, own_client_B: Tensor) -> Tensor:
    """Keeps an attentive reply nearer to its own client than to others, which fine-tuning would otherwise wear away."""
    if not len(reply_BH):
        return torch.zeros((), device=reply_BH.device)
    cosine_BC = normalize(reply_BH) @ normalize(client_CH).T
    return cross_entropy(cosine_BC / _MATCHING_TEMPERATURE, own_client_B, reduction="sum")
