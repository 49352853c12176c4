"""Each of ATen's operations that stint imports gives PyTorch's outputs and gradients.

A family's cases are the branches of one model. Each has a parameter that multiplies its input, and
a column of the outputs, so a miss names its case."""

# ruff: noqa: E501
import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from importing import CPU, EMULATOR, assert_agrees

pytestmark = pytest.mark.slow

VECTOR, SIGNAL, IMAGE, VOLUME = (6,), (4, 7), (4, 6, 5), (2, 5, 4, 3)

# A case is a module, or an expression of x. `a` is x's magnitude, and `i` whole numbers below 4.
FAMILIES = {
    "arithmetic": {
        SIGNAL: """
        x + x[:, :1] * 2 - 3; torch.add(x, a, alpha=2); torch.sub(x, a, alpha=3); 1 - x; x / a; 2 / a
        x.detach() // 0.7 * x; x % 0.7; torch.fmod(x, a[:, :1]); torch.div(x, a, rounding_mode='trunc') * x
        torch.addcmul(x, x, a, value=2); torch.addcdiv(x, x, a); torch.lerp(x, a, 0.3); -x.abs()
        x**2 + x**3; a**0.5 + a**-0.5 + a**-1 + a**-2; a**1.7; a**x; 2**x; x.square(); a.reciprocal()
        a.sqrt(); a.rsqrt(); x.exp(); x.exp2(); x.expm1(); a.log(); a.log2(); a.log10(); a.log1p()
        torch.logaddexp(x, a); torch.xlogy(x, a); x.sigmoid().logit(); x.sin(); x.cos(); x.erf()
        (x / 9).tan(); (x / 9).asin(); (x / 9).acos(); x.atan(); torch.atan2(x, a); x.sinh(); x.cosh()
        (x / 9).atanh(); x.erfc(); x * x.sign(); x * x.floor() * x.ceil(); x * x.round() * x.trunc()
        torch.maximum(x, a - 1); torch.min(x, 1 - a); x.clamp(-0.5, 0.7); x.clamp(min=-a / 2)
        x.clamp_max(0.1); torch.where(x > 0.1, x, a); torch.where(x < 0, 1.5, x); x * x.detach()
        x.masked_fill((x >= 0.2) & (x <= 1) | (i == 2), 0.5); x * (~(i != 1) ^ (x > 0)); x.nan_to_num()
        x * torch.logical_and(i, x > 0); x * x.isfinite(); x * (3 * x).long(); x * i.bool().to(x)
        """,
    },
    "activations": {
        SIGNAL: """
        nn.ReLU(True); nn.ReLU6(); nn.LeakyReLU(0.2); nn.PReLU(); nn.PReLU(4); nn.GELU(); nn.SiLU()
        nn.GELU('tanh'); nn.Mish(); nn.Sigmoid(); nn.LogSigmoid(); nn.Tanh(); nn.Hardtanh(-0.3, 0.6)
        F.hardsigmoid(3 * x); F.hardswish(3 * x); nn.Hardshrink(); nn.Softshrink(); nn.Softplus(2, 1)
        nn.Softsign(); nn.Tanhshrink(); nn.Threshold(0.1, 2); nn.ELU(0.7); nn.CELU(0.6); nn.SELU()
        nn.GLU(1); nn.Softmax(1); nn.Softmax(-1); nn.Softmin(2); nn.LogSoftmax(1); F.rrelu(x)
        """,
        IMAGE: "nn.Softmax2d()",
    },
    "views": {
        IMAGE: """
        x.flatten(2).transpose(1, 2); x.permute(0, 2, 3, 1).reshape(-1, 3, 40); x.mT; x.movedim(1, 3)
        x.unflatten(2, (2, -1)).swapaxes(2, 3); x[:, 1]; x[:, -1, 1::2, :-1]; x.narrow(2, 1, 3)
        x[:, None, :1].expand(-1, 2, 3, -1, -1); x[:, :1, :, :1].squeeze(); x.chunk(3, 3)[2]
        x.split([1, 3], 1)[1]; x.split(4, 2)[1]; x.unbind(1)[2]; x.tensor_split(3, 1)[1]
        x.tensor_split([1, -1], 2)[2]; torch.cat([x, x[:, :0], a[:, :2]], 1); torch.stack([x, a], -1)
        x.repeat(1, 2, 1, 3); x.tile(2); x.repeat_interleave(2, 2); x.flip(1, 3); x.tril(1); x.triu(-1)
        x.diff(); x.diff(2, 2, x[:, :, :1] * 2, x[:, :, 1:3])
        x.roll((2, -1), (2, 3)); F.pad(x, (1, 2, -1, 1), value=0.5); nn.ReflectionPad2d((1, 2, 3, 0))
        nn.ReplicationPad2d(2); nn.CircularPad2d((1, 0, 2, 3)); nn.PixelShuffle(2); nn.ChannelShuffle(2)
        F.pixel_unshuffle(x[..., :4], 2); x.diagonal(1, 3, 2); x.unfold(2, 3, 2); nn.Unfold(3, 2, 1, 2)
        F.fold(F.unfold(x, 3, padding=1), (6, 5), 3, padding=1); x.slice_scatter(a[:, :2], 1, 1, 3)
        F.fold(x.flatten(2)[..., :12], (6, 5), 2, padding=1, stride=2)
        x * torch.arange(2, 12, 2); x * torch.linspace(-1, 1, 5); x + torch.eye(6, 5) * x.new_ones(5)
        x * torch.meshgrid(torch.arange(5), torch.arange(6), indexing='xy')[0] * torch.full_like(x, 2)
        written(x, lambda y: y[:, 1:3].mul_(2).add_(a[:, :2])); written(x, lambda y: y.mT[:, 0].zero_())
        written(x, lambda y: y.view(-1, 120)[:, ::7].relu_()); written(x, lambda y: y.mT.flatten(1).exp_())
        written(x, lambda y: y[:, 1:].copy_(y[:, :-1].clone())); written(x, lambda y: y.detach().mul_(2))
        written(x, lambda y: y.__setitem__(y > 0.5, 2.0)); (lambda y: (y[:, 0], y.tanh_())[0])(x + 1)
        """,
    },
    "aliases": {
        IMAGE: """
        written(x, lambda y: y.diagonal(1, 3, 2).mul_(3)); (lambda y: (y.diagonal(-1, 1, 3), y.sin_())[0])(x + 1)
        written(x, lambda y: y[:, :2].to(y.dtype).mul_(2)); written(x, lambda y: y.mT.contiguous().mul_(2))
        written(x.contiguous(), lambda y: y.to(memory_format=torch.channels_last).mul_(2))
        written(x, lambda y: F.dropout(y[:, 1], 0.5, False).mul_(2)); written(x, lambda y: y[:, :2].contiguous().neg_())
        written(x.transpose(0, 1).contiguous(), lambda y: y.transpose(0, 1).flatten(1).mul_(2)).transpose(0, 1)
        (lambda y: without_gradient(lambda: y.to(y.dtype).mean()) * y)(x + 1)
        """,
    },
    "whole_numbers": {
        SIGNAL: """
        x * ((x > 0) + (i > 1)); x * (i.byte() - 2); x * (i * 100).char(); x * (i.short() * 20000) / 9999
        x * (i - 2) ** 3 * 3**i; x * ((i - 2) // 3) * ((i - 2) % -3); x * i.masked_fill(x > 0, 2.5)
        x.index_fill(2, -1 - ORDER, 2); x * torch.full_like(x, 0.5, dtype=torch.bool); x * (torch.ones_like(x) // 0.1)
        F.max_unpool1d(*F.max_pool1d(x, 3, 1, return_indices=True), 3, 1); torch.xlogy(x - x.detach(), a)
        """,
    },
    "reductions": {
        IMAGE: """
        x.sum(1); x.sum((1, 3), keepdim=True); x.mean((2, 3)); x - x.mean(); x.logsumexp(2); x.prod(3)
        x.amax((1, 2)); x.amin(-1); x.max(1).values; x.min(2, True)[0]; x * x.max(); x.cumsum(2)
        x * x.argmax(1, True) * x.min(3, True).indices; x * (x > 1).any(2, True) * (a > 0.6).all(1, True)
        x.var(1); x.std((2, 3), correction=0); x.var(2, unbiased=False); sum(torch.var_mean(x, 1))
        x.norm(dim=(2, 3)); x.norm(1, 1); x.norm(3, 2); x.norm(math.inf, 3); F.normalize(x)
        (x * (i > 9)).norm(dim=1); F.cosine_similarity(x, a[:, :, :1]); x.sort(2).values
        x.topk(2, 1).values * x.topk(2, 1, largest=False).indices; x * x.argsort(descending=True)
        """,
    },
    "indexing": {
        IMAGE: """
        x.gather(1, i[:, :2, :3]); x.gather(3, i); x.take_along_dim(i[:, :, :2], 2); x[:, [3, 0, 0]]
        x[:, :, [1, -1], [[0], [2]]]; x[:, [1, 2], :, [4, 0]].transpose(0, 1); x.index_select(2, ORDER)
        x.scatter_add(2, i[:, :, :3], a[:, :, :3]); x.scatter(1, i[:, :1], a[:, :1]); x.scatter(3, i[..., :2], 0.5)
        x.index_add(1, ORDER, a[:, :3], alpha=2); x.index_copy(2, ORDER, a[:, :, :3]); x.index_fill(3, ORDER, 2)
        written(x, lambda y: y.__setitem__((slice(None), ORDER), a[:, :3])); x[..., :4] * F.one_hot(i[..., 0], 4)
        x[torch.arange(x.shape[0]), i[:, 0, 0, 0]]; Calling(nn.Embedding(4, 3, padding_idx=1), 'm(i) * x[..., None]')
        """,
    },
    "products": {
        VECTOR: "nn.Linear(6, 3); Calling(nn.Bilinear(6, 6, 2), 'm(x, a)'); Calling(nn.Linear(3, 6), 'x @ m.weight')",
        SIGNAL: """
        nn.Linear(7, 2, bias=False); Calling(nn.Linear(4, 3), 'm(x.mT)'); x @ a.mT; torch.bmm(x.mT, a)
        torch.baddbmm(x[..., :4], x, a.mT, beta=0.5, alpha=2); x[:, None] @ a.mT[:, None].expand(-1, 3, -1, -1)
        Calling(nn.Linear(7, 4), 'm.bias @ x + (x @ m.weight[0])[:, :1]'); Calling(nn.Linear(4, 3), 'm.weight @ x')
        Calling(nn.Linear(7, 4), 'torch.addmm(m.bias, x[:, 0], m.weight.t())'); torch.einsum('bij,bkj->bki', x, a)
        torch.einsum('...ij,...ik', x, a); torch.einsum('bij,bi,bk->bj', x, a[..., 0], a[:, 0])
        torch.einsum('bij->bj', x); torch.einsum('bi,bj->bij', x[:, 0], a[..., 1])
        nn.utils.parametrizations.weight_norm(nn.Linear(7, 3)); nn.utils.parametrizations.spectral_norm(nn.Linear(7, 3))
        """,
    },
    "attention": {
        IMAGE: """
        attend(x, a, x * a); attend(x, a, x, scale=0.3); attend(x, a, x, is_causal=True)
        attend(x, a[:, :, :4], x[:, :, :4, :2]); attend(x, x, a, a[..., :1].mT); attend(x, x, a, i[..., :1].mT > 2)
        attend(x, a[:, :2], x[:, :2], enable_gqa=True); attend(x[:, 0], a[:, 0], x[:, 1])
        attend(*(x * 1).flatten(1).view(-1, 5, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind())
        """,
        (5, 8): """
        nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True)
        Calling(nn.MultiheadAttention(8, 4, batch_first=True), 'm(x, a, a)[0]')
        Calling(nn.TransformerDecoderLayer(8, 2, 12, 0, 'gelu', batch_first=True), 'm(x, a)')
        """,
    },
    "convolutions": {
        SIGNAL: """
        nn.Conv1d(4, 6, 3, 2, 1, groups=2); nn.Conv1d(4, 3, 2, padding='same', dilation=3, bias=False)
        nn.Conv1d(4, 2, 3, padding=2, padding_mode='circular'); nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2)
        """,
        IMAGE: """
        nn.Conv2d(4, 4, (3, 2), (1, 2), (2, 0), groups=4); nn.Conv2d(4, 3, (2, 4), padding='same')
        nn.Conv2d(4, 2, 3, padding='valid'); nn.Conv2d(4, 4, 5, padding=2, groups=4, padding_mode='reflect')
        nn.ConvTranspose2d(4, 3, 2, 2); nn.ConvTranspose2d(4, 2, (3, 4), (2, 3), 1, (1, 2), 2, dilation=2)
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 3, 3)); Calling(nn.Conv2d(4, 4, 3, padding=1), 'm(m(x).relu())')
        """,
        VOLUME: """
        nn.Conv3d(2, 3, 3, padding=1); nn.Conv3d(2, 4, (2, 1, 3), (2, 1, 1), (1, 0, 1), (2, 1, 1), 2)
        nn.Conv3d(2, 2, 2, padding='same'); nn.Conv3d(2, 3, 1); nn.ConvTranspose3d(2, 3, 2, 2)
        nn.ConvTranspose3d(2, 4, 3, (2, 1, 2), 1, (1, 0, 0), 2)
        """,
    },
    "norms": {
        VECTOR: "nn.BatchNorm1d(6, 0.01, 0.3); nn.GroupNorm(2, 6); Calling(nn.BatchNorm1d(6), 'm(x) * m(a)')",
        SIGNAL: "nn.BatchNorm1d(4, affine=False); nn.InstanceNorm1d(4); nn.LayerNorm(7, bias=False); nn.RMSNorm(7, 1e-3)",
        IMAGE: """
        nn.BatchNorm2d(4, momentum=0.01); nn.BatchNorm2d(4, track_running_stats=False); nn.GroupNorm(2, 4)
        nn.InstanceNorm2d(4, affine=True, track_running_stats=True); nn.LayerNorm((6, 5)); nn.LocalResponseNorm(3, 0.5)
        nn.LayerNorm(5, elementwise_affine=False); nn.RMSNorm((6, 5), 1e-4); nn.SyncBatchNorm(4)
        """,
        VOLUME: "nn.BatchNorm3d(2); nn.InstanceNorm3d(2, affine=True); nn.GroupNorm(1, 2, affine=False)",
    },
    "pooling": {
        SIGNAL: """
        nn.MaxPool1d(3, 2, 1); nn.MaxPool1d(2, 2, ceil_mode=True); nn.AvgPool1d(2); nn.AdaptiveAvgPool1d(3)
        nn.AdaptiveMaxPool1d(4); nn.LPPool1d(2, 3); F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2)
        """,
        IMAGE: """
        nn.MaxPool2d(2); nn.MaxPool2d(2, 1, 1, 2); nn.MaxPool2d(3, 2, ceil_mode=True); nn.AvgPool2d(3, 2, 1)
        nn.AvgPool2d(3, 1, 1, count_include_pad=False); nn.AvgPool2d(3, 2, 1, True); nn.AvgPool2d(2, 2, 0, True, False)
        nn.AvgPool2d(2, divisor_override=3); nn.AdaptiveAvgPool2d(1); nn.AdaptiveAvgPool2d((4, 7)); nn.AdaptiveMaxPool2d(1)
        nn.AdaptiveMaxPool2d((4, 2)); F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(6, 5))
        """,
        VOLUME: "nn.MaxPool3d(2); nn.MaxPool3d(3, 2, 1); nn.AvgPool3d(2, 1, 1); nn.AdaptiveAvgPool3d(1); nn.AdaptiveMaxPool3d(2)",
    },
    "interpolation": {
        SIGNAL: "nn.Upsample(10); nn.Upsample(scale_factor=1.5, mode='linear'); nn.Upsample(4, mode='area')",
        IMAGE: """
        nn.Upsample(scale_factor=2); nn.Upsample((4, 9), mode='nearest-exact'); nn.Upsample((9, 3), mode='bilinear')
        nn.UpsamplingBilinear2d(scale_factor=2); nn.Upsample((8, 4), mode='bicubic'); nn.Upsample(scale_factor=0.7)
        nn.Upsample(7, mode='bicubic', align_corners=True); nn.Upsample(scale_factor=(1.1, 2.3), mode='bilinear')
        F.interpolate(x, (2, 8), mode='bicubic', antialias=True); F.interpolate(x, None, (1.4, 0.5), 'bilinear', antialias=True)
        F.interpolate(x, (4, 7), None, 'bicubic', True, antialias=True); F.interpolate(x, (9, 2), None, 'bilinear', True, antialias=True)
        """,
        VOLUME: "nn.Upsample(scale_factor=2); nn.Upsample((3, 6, 4), mode='trilinear')",
    },
    "recurrent": {
        (3, 5): """
        Calling(nn.LSTM(5, 4, 2, batch_first=True, bidirectional=True), 'm(x)[0]')
        Calling(nn.LSTM(5, 4, bias=False, proj_size=2), 'torch.cat(m(x.transpose(0, 1))[1], 2)[0]')
        Calling(nn.GRU(5, 5, batch_first=True), 'm(x, a[None, :, 0].contiguous())[0]')
        Calling(nn.RNN(5, 3, 2, batch_first=True), 'm(x)[1].transpose(0, 1)')
        Calling(nn.RNN(5, 3, nonlinearity='relu', batch_first=True), 'm(x)[0]')
        Calling(nn.LSTMCell(5, 3), 'sum(m(x[:, 1], m(x[:, 0])))'); Calling(nn.GRUCell(5, 5), 'm(x[:, 0], a[:, 1])')
        Calling(nn.RNNCell(5, 2), 'm(x[:, 0])')
        """,
    },
    "losses": {
        SIGNAL: """
        x * F.mse_loss(x, a); x * F.l1_loss(x, a, reduction='sum'); F.smooth_l1_loss(x, a, reduction='none', beta=0.7)
        x * F.huber_loss(x, a, delta=0.6); x * F.binary_cross_entropy(x.sigmoid(), i.to(x) / 3, a.detach())
        x * F.binary_cross_entropy_with_logits(x, i.to(x) / 3, pos_weight=a.detach()); x * F.soft_margin_loss(x, i.to(x) - 1)
        x * F.kl_div(x.log_softmax(1), a.softmax(1), reduction='batchmean'); x * F.cross_entropy(x, i[:, 0])
        x * F.cross_entropy(x[..., 0], i[:, 0, 0], x.new_tensor([1, 2, 3, 0.5]), ignore_index=1, label_smoothing=0.2)
        x * F.cross_entropy(x, a.softmax(1), x.new_tensor([1, 2, 3, 0.5]), label_smoothing=0.1)
        F.nll_loss(x, i[:, 1], ignore_index=2, reduction='none')
        """,
    },
}


def written(x, write):
    y = x * 1
    write(y)
    return y


def without_gradient(compute):
    with torch.no_grad():
        return compute()


def evaluate(text, x, **more):
    names = {"x": x, "a": x.abs() + 0.5, "i": (x.detach() * 7).floor().remainder(4).long(), **more}
    names |= {"attend": F.scaled_dot_product_attention, "ORDER": torch.tensor([2, 0, 3])}
    return eval(text, globals() | names)


class Calling(nn.Module):
    def __init__(self, module, text):
        super().__init__()
        self.module, self.text = module, text

    def forward(self, x):
        return evaluate(self.text, x, m=self.module)


class Branch(nn.Module):
    """With `permuted`, its input lies with its channels last, as after a convolution."""

    def __init__(self, shape, text, permuted):
        super().__init__()
        self.shape, self.permuted = shape, permuted
        self.case = eval(text) if text.startswith(("nn.", "Calling(")) else Calling(None, text)
        self.scale = nn.Parameter(torch.rand(shape) + 0.5)
        for name, parameter in self.case.named_parameters():
            if "Norm" in text and name.endswith(("weight", "bias")):
                parameter.data.normal_()

    def forward(self, x):
        x = x[:, : math.prod(self.shape)]
        if self.permuted:
            x = x.unflatten(1, (*self.shape[1:], self.shape[0])).movedim(-1, 1)
        y = self.case(x.reshape(-1, *self.shape) * self.scale).flatten(1)
        return (y * torch.arange(y.shape[1]).cos()).sum(1) / y.shape[1] ** 0.5


class Family(nn.Module):
    def __init__(self, family, permuted):
        super().__init__()
        self.branches = nn.ModuleDict()
        for shape, texts in FAMILIES[family].items():
            for text in filter(None, map(str.strip, texts.replace("\n", ";").split(";"))):
                if not (permuted and ".view(" in text):
                    name = f"n{len(self.branches)}_" + re.sub(r"\W+", "_", text)[:80]
                    self.branches[name] = Branch(shape, text, permuted)

    def forward(self, x):
        return torch.stack([branch(x) for branch in self.branches.values()], 1)


@pytest.mark.parametrize("permuted", [False, True], ids=["dense", "channels_last"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(family, permuted, quick_export):
    assert_agrees(Family(family, permuted), torch.randn(3, 120), [CPU, EMULATOR])
