"""Calls the user's model, and leaves no trace on it."""

import copy
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

TARGET_NAMES = ("target", "targets", "label", "labels", "y")
CAUSAL_MODELS = ("ForCausalLM", "LMHeadModel")


def unwrap(model: nn.Module) -> nn.Module:
    """The model inside DataParallel, DistributedDataParallel and torch.compile."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"stint.save takes an nn.Module first, not {type(model).__name__}")
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    compiled = dict(model.named_children()).get("_orig_mod")
    return model if compiled is None else unwrap(compiled)


@dataclass(frozen=True)
class Batch:
    tensors: tuple[Tensor, ...]
    keyword: str | None = None  # the target's, if it is not the second argument

    @staticmethod
    def of(model: nn.Module, example: Tensor | Sequence[Tensor]) -> "Batch":
        given = list(example) if isinstance(example, list | tuple) else [example]
        keyword = None
        if len(given) == 2:
            parameters = list(inspect.signature(model.forward).parameters.values())[1:]
            places = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
            first = places[0] if places else None
            if not first or first.default is not first.empty or first.kind is first.VAR_POSITIONAL:
                keyword = next((p.name for p in parameters if p.name in TARGET_NAMES), None)
                # transformers would shift the labels, which stint has done already.
                if keyword == "labels" and type(model).__name__.endswith(CAUSAL_MODELS):
                    keyword, first = None, None
                # A tuple is what somebody wrote; a list is what a DataLoader gives to any model.
                if not keyword and not (first and isinstance(example, tuple)):
                    del given[1]

        tensors = [item for item in given if isinstance(item, Tensor) and item.ndim and len(item)]
        if len(given) > 2 or len(tensors) < len(given) or len(set(map(len, tensors))) != 1:
            raise ValueError(
                "example_batch must be a tensor, or (input, target), with the same number of "
                "samples along the first axis of each"
            )
        return Batch(tuple(to_cpu(item.detach()).contiguous() for item in tensors), keyword)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return replace(self, tensors=tuple(map(change, self.tensors)))

    def resized(self, count: int) -> "Batch":
        """A copy of the first samples. A lone one gets its mirror image for company, since a batch
        norm of equal samples is all rounding error."""
        if len(self) == 1 and count == 2:
            return self.map(lambda t: torch.cat([t, t.flip(-1)]))
        return self.map(lambda t: t[:count].clone())

    def arguments(self) -> tuple[tuple[Tensor, ...], dict[str, Tensor]]:
        if self.keyword:
            return self.tensors[:1], {self.keyword: self.tensors[1]}
        return self.tensors, {}


def to_cpu(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_meta else tensor.cpu()


def other_random_state() -> Any:
    """Of the generators that an exported graph knows nothing of."""
    numpy = sys.modules.get("numpy")
    return random.getstate(), numpy.random.get_state() if numpy else None


@contextmanager
def random_state_kept() -> Iterator[None]:
    of_python, of_numpy = other_random_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(of_python)
        if of_numpy:
            sys.modules["numpy"].random.set_state(of_numpy)


def _stand_ins(convert: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Converts each tensor once, so that tied ones stay tied, and keeps its gradient's hooks."""
    made: dict[object, Tensor] = {}

    def stand_in(old: Tensor) -> Tensor:
        if isinstance(old, nn.UninitializedParameter | nn.UninitializedBuffer):
            raise ValueError("the model has lazy modules; call it on a batch before stint.save")
        plain = type(old) in (Tensor, nn.Parameter) and old.layout == torch.strided
        if not plain:
            return old

        place = (old.device, old.data_ptr() or id(old), old.shape, old.stride(), old.dtype)
        key = (*place, type(old), old.requires_grad)
        if key not in made:
            new = convert(old.detach())
            made[key] = nn.Parameter(new, old.requires_grad) if type(old) is nn.Parameter else new
            for hook in (old._backward_hooks or {}).values() if made[key].requires_grad else ():
                made[key].register_hook(hook)  # type: ignore[no-untyped-call]
        return made[key]

    return stand_in


def _leaves(output: Any) -> Iterator[Any]:
    if is_dataclass(output) and not isinstance(output, Mapping):
        output = [getattr(output, member.name) for member in fields(output)]
    if not isinstance(output, Mapping | list | tuple):
        yield output
        return
    for item in output.values() if isinstance(output, Mapping) else output:
        yield from _leaves(item)


def _flatten(module: nn.Module, inputs: Any, output: Any) -> Any:
    """PyTorch cannot save a named tuple or a dataclass that nobody has registered with it."""
    return output if isinstance(output, Tensor) else tuple(_leaves(output))


@contextmanager
def borrowed(
    model: nn.Module, training: bool, convert: Callable[[Tensor], Tensor]
) -> Iterator[None]:
    """Puts the model in a mode, with stand-ins for its tensors, and afterwards puts all back.
    Meanwhile it returns a tensor, or a flat tuple.

    A deep copy would not do: its hooks and lambdas would still refer to the original."""
    modules = list(model.modules())
    held: list[Any] = [vars(module) for module in modules]
    held += [v for m in modules for v in vars(m).values() if isinstance(v, dict | list)]
    # transformers' models would else return their keys and values too, which only generation needs.
    configs = [vars(m)["config"] for m in modules if hasattr(vars(m).get("config"), "use_cache")]
    held += [vars(config) for config in configs if hasattr(config, "__dict__")]
    before = [copy.copy(container) for container in held]
    frozen = [module for module in modules if model.training and not module.training]
    stand_in = _stand_ins(convert)
    try:
        for container in held:
            items = container.items() if isinstance(container, dict) else enumerate(container)
            for key, value in list(items):
                if isinstance(value, Tensor):
                    container[key] = stand_in(value)
        for module in modules:
            vars(module).pop("_compiled_call_impl", None)
        for config in configs:
            getattr(config, "__dict__", {})["use_cache"] = False
        model.register_forward_hook(_flatten)

        model.train(training)
        for module in frozen:
            module.training = False
        yield
    finally:
        for container, contents in zip(held, before):
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(contents)
