"""The U-Net that docs/models.md gives in PyTorch, and the dense losses as the manual has them."""

import re

import torch
import torch.nn.functional as F

from harness import ROOT

_manual = {}
exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.S)[1], _manual)
UNet = _manual["UNet"]


def mask_loss(
    logits, mask, name, ignore_index=-100, class_weights=None, label_smoothing=0.0, background=True
):
    weights = torch.tensor(class_weights or [1] * logits.shape[1], dtype=logits.dtype)
    loss = F.cross_entropy(
        logits, mask, weights, ignore_index=ignore_index, label_smoothing=label_smoothing
    )
    if name == "cross_entropy":
        return loss

    counted = (mask != ignore_index).flatten(1)[:, None]
    hot = F.one_hot(mask.flatten(1) * counted[:, 0], logits.shape[1]).mT * counted
    predicted = logits.flatten(2).softmax(1) * counted
    dice = (2 * (predicted * hot).sum(2) + 1e-5) / (predicted.sum(2) + hot.sum(2) + 1e-5)
    shares = (hot.sum(2) * weights).sum(1)
    return loss + (shares * (1 - dice[:, int(background) :].mean(1))).sum() / shares.sum()


def field_loss(outputs, field, name, **options):
    known = ~field.isnan()
    if name != "relative_l2":
        return getattr(F, f"{name}_loss")(outputs[known], field[known], **options)

    samples = [(o[k], f[k]) for o, f, k in zip(outputs, field, known) if f[k].any()]
    return torch.stack([(o - f).norm() / f.norm() for o, f in samples]).mean()
