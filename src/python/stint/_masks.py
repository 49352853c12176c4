"""Turns an attention mask that is always the causal one into `is_causal`, which stint computes in
tiles. transformers builds such a mask from constants whenever it is exported."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.node import map_arg

ATTENTION = torch.ops.aten.scaled_dot_product_attention.default
ARGUMENTS = [argument.name for argument in ATTENTION._schema.arguments]


def _is_size(node: Node) -> bool:
    return bool(node.target == torch.ops.aten.sym_size.int)


def _may_be_written(node: Node) -> bool:
    """Through itself or a view of it, which the nodes that read it would not show."""
    for user in node.users:
        schema = getattr(user.target, "_schema", None)
        is_view = schema is None or any(result.alias_info for result in schema.returns)
        if (schema and schema.is_mutable) or (is_view and _may_be_written(user)):
            return True
    return False


def _recipe(mask: Node) -> list[Node] | None:
    """The nodes that make it, in order; None unless they need nothing but sizes."""
    found, stack = {mask}, [mask]
    while stack:
        node = stack.pop()
        if _is_size(node):
            continue
        draws = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if node.op != "call_function" or draws or _may_be_written(node):
            return None
        inputs = [n for n in node.all_input_nodes if n not in found]
        found.update(inputs)
        stack += inputs
    return [node for node in mask.graph.nodes if node in found]


def _compute(recipe: Sequence[Node]) -> Tensor:
    """At the sizes of the example batch."""
    values: dict[Node, Any] = {}
    for node in recipe:
        if _is_size(node):
            size = node.meta["val"]
            values[node] = size if isinstance(size, int) else size.node.hint
        else:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
    mask: Tensor = values[recipe[-1]]
    return mask


def _is_causal(mask: Tensor) -> bool:
    if mask.ndim < 2 or mask.shape[-1] != mask.shape[-2] or mask.is_meta:
        return False
    seen = torch.ones(mask.shape[-2:], dtype=torch.bool, device=mask.device).tril()
    if mask.dtype == torch.bool:
        return bool((mask == seen).all())
    return bool(torch.where(seen, mask == 0, mask <= torch.finfo(mask.dtype).min).all())


def _erase_unused(recipe: Sequence[Node]) -> None:
    for node in reversed(recipe):
        if not _is_size(node) and all("_assert" in str(user.target) for user in node.users):
            for user in list(node.users):
                node.graph.erase_node(user)
            node.graph.erase_node(node)


def recognise_causal_masks(program: ExportedProgram) -> None:
    attentions = [node for node in program.graph.nodes if node.target == ATTENTION]
    masks = {node.args[3] for node in attentions if len(node.args) > 3}
    for mask in (mask for mask in masks if isinstance(mask, Node)):
        recipe = _recipe(mask)
        if not recipe or not _is_causal(_compute(recipe)):
            continue
        for node in attentions:
            queries, keys = (part.meta["val"].shape[-2] for part in node.args[:2])
            if node.args[3:4] == (mask,) and queries == keys == mask.meta["val"].shape[-1]:
                named = dict(zip(ARGUMENTS[4:], node.args[4:])) | dict(node.kwargs)
                node.args, node.kwargs = node.args[:3], named | {"is_causal": True}
        _erase_unused(recipe)
    program.graph_module.recompile()
