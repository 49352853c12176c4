"""Computes the check batch with the eager model, so that whatever export lost shows up.

src/model/exported/types.h defines its contents, and check.c beside it reads them."""

import ctypes
import json
import math
import pickle
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from ._export import Programs
from ._model import Batch, borrowed, other_random_state, random_state_kept
from ._modes import FixedDraws, NoDropout, Widened

MAX_OUTPUT_VALUES = 1 << 20


class Unfit(Exception):
    """A pass gives nothing that stint could recompute."""


@dataclass
class Pass:
    outputs: list[Tensor | None]
    tensors: dict[str, Tensor] = field(default_factory=dict)  # gradients and buffers
    draws_outside_torch: bool = False
    changed_attributes: list[str] = field(default_factory=list)


def _pattern(pattern: int, count: int) -> Tensor:
    bits = (3 * torch.arange(count, device="cpu") + pattern + 1) & 0xFFFFFFFF
    for _ in range(2):
        bits = (bits ^ bits >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return bits ^ bits >> 16


def _backward(model: nn.Module, output: Tensor | None) -> dict[str, Tensor]:
    if output is None:
        raise Unfit("the model's first output is no tensor")
    buffers = {name: buffer.detach().clone() for name, buffer in model.named_buffers()}
    if output.requires_grad:
        cotangent = (2 * (_pattern(2, output.numel()) >> 24) + 1) / 256 - 1
        # Given a tensor, it would set the modes aside, and checkpointed layers need them again.
        edge = torch.autograd.graph.get_gradient_edge(output)
        torch.autograd.backward([edge], cotangent.to(output.dtype).view(output.shape))

    gradients = {n: p.grad.to_dense() for n, p in model.named_parameters() if p.grad is not None}
    for name, gradient in gradients.items():
        if not gradient.isfinite().all():
            raise Unfit(f"the gradient of '{name}' is not finite for the example batch")
    return buffers | gradients


def _numbers(model: nn.Module) -> dict[str, float]:
    """The attributes that are Python's numbers, which the graphs have as constants."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float) and not math.isnan(value)
    }


def _run(model: nn.Module, batch: Batch, training: bool, dtype: torch.dtype) -> Pass:
    def convert(tensor: Tensor) -> Tensor:
        # By way of fp32, since that is what stint reads.
        if tensor.is_floating_point():
            return tensor.to("cpu", torch.float32).to(dtype, copy=True)
        return tensor.to("cpu", copy=True)

    args, kwargs = batch.map(convert).arguments()
    with ExitStack() as stack:
        stack.enter_context(random_state_kept())  # so that fp32 and fp64 differ by rounding alone
        stack.enter_context(borrowed(model, training, convert))
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.set_grad_enabled(training))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(dtype)
        stack.enter_context(NoDropout())
        if dtype == torch.float64:
            stack.enter_context(Widened())
        stack.enter_context(draws := FixedDraws())

        before = pickle.dumps(other_random_state())
        numbers = _numbers(model)
        given = model(*args, **kwargs)
        changed = [name for name, n in _numbers(model).items() if numbers.get(name, n) != n]
        leaves = given if isinstance(given, tuple) else [given]
        outputs = [leaf if isinstance(leaf, Tensor) else None for leaf in leaves]
        outside = before != pickle.dumps(other_random_state())
        if draws.unfixed:
            raise Unfit(f"it draws random numbers with {', '.join(sorted(draws.unfixed))}")
        if not training:
            return Pass(outputs, {}, outside, changed)
        losses = [o for o in outputs if len(batch.tensors) > 1 and o is not None and o.ndim == 0]
        objective = (losses or outputs)[0]
        return Pass([objective], _backward(model, objective), outside, changed)


def _distance(first: Tensor, second: Tensor) -> float:
    """Over the elements that are finite in both."""
    return math.sqrt(float((first - second).nan_to_num(0, 0, 0).square().sum()))


def _flat(tensor: Tensor) -> Tensor:
    return tensor.detach().reshape(-1).double()


class _Members(dict[str, bytes]):
    def add(self, exact: Tensor | None, rounded: Tensor | None, whole: bool = False) -> Any:
        """Stores an array, and returns its description."""
        if exact is None or rounded is None:
            return None
        # An odd step, so that it does not keep to one column of a matrix.
        step = 1 if whole else math.ceil(exact.numel() / MAX_OUTPUT_VALUES) | 1
        values = _flat(exact)[::step]
        floats = values.float().contiguous()
        member = str(len(self))
        self[f"check/{member}"] = ctypes.string_at(floats.data_ptr(), 4 * len(floats))
        return {
            "member": member,
            "dtype": str(rounded.dtype).removeprefix("torch."),
            "shape": list(exact.shape),
            "step": step,
            "fp32_error": _distance(values, _flat(rounded)[::step]),
        }


def _fingerprints(exact: Pass, rounded: Pass, names: set[str]) -> dict[str, list[float]]:
    tensors = {name: tensor for name, tensor in exact.tensors.items() if name in names}
    longest = max([0, *(tensor.numel() for tensor in tensors.values())])
    signs = [(1 - 2 * (_pattern(pattern, longest) >> 31)).to(torch.int8) for pattern in (0, 1)]
    found = {}
    for name, tensor in tensors.items():
        values = _flat(tensor)
        dots = [float((values * sign[: len(values)]).sum()) for sign in signs]
        numbers = [math.sqrt(float(values.square().sum())), *dots]
        if all(map(math.isfinite, numbers)):  # A mask may hold infinities.
            found[name] = [*numbers, _distance(values, _flat(rounded.tensors[name]))]
    return found


def _sees_ahead(model: nn.Module, batch: Batch, before: Pass, dtype: torch.dtype) -> bool:
    """Whether the model takes ids, and another last id changes its logits at earlier places."""
    ids = batch.tensors[0].clone()
    if ids.is_floating_point() or ids.dtype == torch.bool or ids.ndim != 2 or ids.shape[1] < 2:
        return False
    places = (ids.shape, (ids.numel(),))
    logits = {
        i: o for i, o in enumerate(before.outputs) if o is not None and o.shape[:-1] in places
    }
    if not logits:
        return False

    ids[:, -1] = torch.where(ids[:, -1] > 0, ids[:, -1] - 1, 1)
    try:
        after = _run(model, replace(batch, tensors=(ids, *batch.tensors[1:])), False, dtype)
    except (IndexError, RuntimeError):  # It does not know that id, so these are no tokens.
        return False

    # Hidden states have the same places. The first such output is what stint takes for the logits.
    index, old = next(iter(logits.items()))
    new = after.outputs[index]
    if new is None or new.shape != old.shape:
        return False
    old, new = (output.reshape(*ids.shape, -1)[:, :-1] for output in (old, new))
    rounding = 1e-9 if dtype == torch.float64 else 1e-5
    return _distance(old, new) > rounding * _distance(old, old.new_zeros(()))


def compute(model: nn.Module, example: Batch, programs: Programs) -> dict[str, bytes]:
    """The members that the check batch adds to the archive."""
    batch = example.resized(programs.samples)
    if any(tensor.is_meta for tensor in (*batch.tensors, *model.parameters())):
        return {}
    if any(not t.is_floating_point() and (t.float().to(t.dtype) != t).any() for t in batch.tensors):
        raise ValueError(
            "example_batch has whole numbers that float32 cannot hold, and stint keeps them in "
            "float32; keep them within 16,777,216"
        )

    rounded = {}
    for mode in ("training", "evaluation"):
        try:
            rounded[mode] = _run(model, batch, mode == "training", torch.float32)
        except Unfit as reason:
            warnings.warn(f"stint check cannot compare {mode} with PyTorch: {reason}", stacklevel=3)
    if any(done.draws_outside_torch for done in rounded.values()):
        warnings.warn(
            "the model draws from Python's or NumPy's random numbers, and the file holds just one "
            "outcome; draw with torch.rand instead",
            stacklevel=3,
        )
    if changed := [name for done in rounded.values() for name in done.changed_attributes]:
        warnings.warn(
            f"forward() changes the attribute '{changed[0]}', and the file holds just one value of "
            "it; if it is to go on changing in training, make it a buffer",
            stacklevel=3,
        )
    try:
        exact = {mode: _run(model, batch, mode == "training", torch.float64) for mode in rounded}
    except Exception:  # It has just run in fp32, so the fault is the type.
        exact = rounded

    members = _Members()
    document: dict[str, Any] = {"fp64": exact is not rounded}
    document["inputs"] = [members.add(tensor, tensor, whole=True) for tensor in batch.tensors]
    for mode in rounded:
        document[mode] = list(map(members.add, exact[mode].outputs, rounded[mode].outputs))
    if "training" in rounded:
        signature = programs.training.graph_signature
        names = {*signature.parameters, *signature.buffers}
        document["fingerprints"] = _fingerprints(exact["training"], rounded["training"], names)
    dtype = torch.float32 if exact is rounded else torch.float64
    if "evaluation" in exact and _sees_ahead(model, batch, exact["evaluation"], dtype):
        members["check/sees_ahead"] = b""
    members["check.json"] = json.dumps(document, allow_nan=False).encode()
    return members
