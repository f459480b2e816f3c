"""A loop that `torch.compile` traces once, and that stays a loop in the kernel."""

from collections.abc import Callable

import torch
from torch import fx

from liequad.compiler.recorder import run_loop
from liequad.errors import CompileError


@torch.compiler.allow_in_graph
def _begin_loop(count: int) -> None:
    """Marks the start of a loop's body in Dynamo's graph."""


@torch.compiler.allow_in_graph
def _end_loop() -> None:
    """Marks the end of a loop's body in Dynamo's graph."""


def repeat_in_place(count: int, body: Callable[[], None]) -> None:
    """Call `body` `count` times. Its only effects must be in-place writes to tensors, since it is traced once."""
    if torch.compiler.is_compiling() and count > 1:
        _begin_loop(count)
        body()
        _end_loop()
    else:
        for _ in range(count):
            body()


def extract_loops(module: fx.GraphModule) -> None:
    """Replace the nodes between each pair of marks with a call of `run_loop` on a submodule."""
    graph = module.graph
    for begin in graph.find_nodes(op="call_function", target=_begin_loop):
        nodes = [begin]
        while nodes[-1].target is not _end_loop:
            nodes.append(nodes[-1].next)
        members = set(nodes)
        if any(user not in members for node in nodes for user in node.users):
            raise CompileError("the body of a loop assigns a tensor to a Python variable outside it")
        arguments = list(dict.fromkeys(arg for node in nodes for arg in node.all_input_nodes if arg not in members))
        body = fx.Graph()
        copies = {argument: body.placeholder(f"argument_{index}") for index, argument in enumerate(arguments)}
        for node in nodes[1:-1]:
            copies[node] = body.node_copy(node, copies.__getitem__)
        body.output(None)
        module.add_submodule(f"{begin.name}_body", fx.GraphModule(module, body))
        with graph.inserting_before(begin):
            graph.call_function(run_loop, (begin.args[0], graph.get_attr(f"{begin.name}_body"), *arguments))
        for node in reversed(nodes):
            graph.erase_node(node)
    module.recompile()
