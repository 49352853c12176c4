"""Exports a model's graphs of training and of evaluation."""

import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from ._masks import recognise_causal_masks
from ._model import Batch, borrowed

MAX_GUARDED = 4096  # larger batches are taken to be like those below


@dataclass(frozen=True)
class Programs:
    training: ExportedProgram
    evaluation: ExportedProgram
    order: list[str]  # of the state_dict
    samples: int  # how many the check batch can have


class _Mover:
    """Brings whole storages to the CPU, so that tensors share memory there as they did before."""

    def __init__(self) -> None:
        self.moved: dict[object, torch.UntypedStorage] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        if tensor.is_cpu or tensor.is_meta:
            return tensor
        storage = tensor.untyped_storage()
        key = (tensor.device, storage.data_ptr())
        if key not in self.moved:
            self.moved[key] = storage.cpu()  # type: ignore[no-untyped-call]
        view = (tensor.storage_offset(), tensor.shape, tensor.stride())
        return torch.empty(0, dtype=tensor.dtype, device="cpu").set_(self.moved[key], *view)


def _narrow_to_guards(program: ExportedProgram, samples: int) -> None:
    """A branch on the batch size, such as on whether it is even, leaves a guard, which is Python
    code. stint reads only the range, so that is cut to the sizes around `samples` that pass."""
    guards = [
        re.sub(r"L(\[[^]]+\])+\.size\(\)\[0\]", "n", guard)
        for guard in getattr(program, "_guards_code", [])
    ]
    tests = [compile(guard, "guard", "eval") for guard in guards if "L[" not in guard]
    names = {"math": math, "torch": torch}
    failing = [n for n in range(2, MAX_GUARDED) if not all(eval(t, names, {"n": n}) for t in tests)]
    if samples - 1 in [1, *failing] and samples + 1 in failing:
        raise ValueError(f"the graph holds only if {' and '.join(guards)}, for batches of n")

    for symbol, known in program.range_constraints.items():
        if symbol.is_Symbol and str(symbol).startswith("s"):  # and not a size that data decides
            least = max([known.lower, *(n + 1 for n in failing if n < samples)])
            most = min([known.upper, *(n - 1 for n in failing if n > samples)])
            program.range_constraints[symbol] = type(known)(least, most)


@contextmanager
def _failures_unlogged() -> Iterator[None]:
    """PyTorch logs a long traceback for shapes that do not fit, and then raises the error too."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _trace(model: nn.Module, batch: Batch, dynamic: bool) -> list[ExportedProgram]:
    programs = []
    mover = _Mover()
    for training in (True, False):
        # Copies, because PyTorch takes a target that is the input itself for one argument.
        example = batch.resized(max(len(batch), 2) if dynamic else len(batch))
        shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
        for tensor in example.tensors if dynamic else ():
            shapes[tensor] = {0: Dim.DYNAMIC}

        with borrowed(model, training, mover), _failures_unlogged(), warnings.catch_warnings():
            # Its own recurrent layers do this.
            warnings.filterwarnings("ignore", "The tensor attributes? .*_flat_weights")
            program = torch.export.export(
                model, *example.arguments(), dynamic_shapes=shapes, strict=False
            )
        recognise_causal_masks(program)
        if dynamic:
            _narrow_to_guards(program, len(example))
        program.example_inputs = None  # It would put the whole batch in the file.
        programs.append(program)
    return programs


def _address(tensor: object) -> int:
    plain = type(tensor) in (Tensor, nn.Parameter)
    if not isinstance(tensor, Tensor) or not plain or tensor.layout != torch.strided:
        return 0
    return tensor.untyped_storage().data_ptr()


def _refuse_hidden_views(program: ExportedProgram) -> None:
    """The file keeps constants apart from the state_dict, so it would not show this sharing."""
    owners = {_address(tensor): name for name, tensor in program.state_dict.items()}
    for name, constant in program.constants.items():
        if _address(constant) and _address(constant) in owners:
            raise ValueError(
                f"'{name}' shares memory with '{owners[_address(constant)]}', and would not follow "
                "it in training; make it from a clone(), or take the view in forward()"
            )


def _reason(failure: Exception) -> str:
    lines = [line.strip(" -") for line in str(failure).splitlines() if line.strip()]
    telling = [line for line in lines if "specialized" in line]
    return (telling or lines or [type(failure).__name__])[0][:300]


def export(model: nn.Module, batch: Batch) -> Programs:
    try:
        programs = _trace(model, batch, dynamic=True)
    except Exception as failure:  # If it has nothing to do with the batch, it comes again here.
        programs, samples = _trace(model, batch, dynamic=False), len(batch)
        warnings.warn(
            f"the model is saved for batches of exactly {samples}, which becomes "
            f"train.micro_batch; PyTorch could not leave the size open: {_reason(failure)}",
            stacklevel=3,
        )
    else:
        limits = [r.lower for program in programs for r in program.range_constraints.values()]
        samples = min(max([4, *(int(n) for n in limits if n.is_Integer)]), max(len(batch), 2))

    for program in programs:
        _refuse_hidden_views(program)
    order = list(model.state_dict())
    if strangers := set(order) ^ set(programs[0].state_dict):
        warnings.warn(
            f"the model's state_dict() differs from its parameters and buffers, in "
            f"'{min(strangers)}' for one; stint's exports will have the names of the latter",
            stacklevel=3,
        )
    return Programs(programs[0], programs[1], order, samples)
