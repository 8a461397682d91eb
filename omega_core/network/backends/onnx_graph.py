"""Editing an exported stage."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


class Graph:
    """What it tells of nodes and values is as they were exported."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self._count = graph, 0
        self.nodes = list(graph.node)
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._users: dict[str, list[NodeProto]] = defaultdict(list)
        self._before: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._users[name].append(node)

    def norm_before(self, node: NodeProto) -> NodeProto | None:
        """One with a gain and a bias, that feeds nothing else."""
        maker = self._makers.get(node.input[0])
        is_norm = maker is not None and maker.op_type == "LayerNormalization" and len(maker.input) == 3
        return maker if is_norm and len(self._users[node.input[0]]) == 1 else None

    def vector_after(self, node: NodeProto, kind: str) -> NodeProto | None:
        """An `Add` or `Mul` of a constant vector, if nothing else reads the node."""
        user, *others = self._users[node.output[0]] or [node]
        vector = self.constants.get(user.input[-1])
        return user if user.op_type == kind and not others and vector is not None and len(vector.dims) == 1 else None

    def gelus(self) -> Iterator[tuple[str, NodeProto]]:
        """The input of each, and the last of the five nodes that `export` writes it as."""
        for node in (node for node in self.nodes if node.op_type == "Erf"):
            source = self._makers[node.input[0]].input[0]
            for _ in ("plus one", "times the input", "halved"):
                (node,) = self._users[node.output[0]]
            yield source, node

    def array(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.constants[name])

    def add(self, before: NodeProto | None, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[str]:
        """A new node's outputs; with no `before` it goes last. Each input is the name of a value, or a constant."""
        names = [self._name() for _ in range(outputs)]
        nodes = self._graph.node if before is None else self._before[before.output[0]]
        nodes.append(helper.make_node(kind, self._named(inputs), names, **attributes))
        return names

    def replace(self, node: NodeProto, kind: str, *inputs: Any, **attributes: Any) -> None:
        node.CopyFrom(helper.make_node(kind, self._named(inputs), list(node.output), **attributes))

    def finish(self) -> None:
        """Put the new nodes in order, and drop the nodes and constants that nothing uses any more."""
        for index, node in reversed(list(enumerate(self.nodes))):
            for added in reversed(self._before[node.output[0]]):
                self._graph.node.insert(index, added)
        used = {output.name for output in self._graph.output}
        for index, node in reversed(list(enumerate(self._graph.node))):
            if used.isdisjoint(node.output):
                del self._graph.node[index]
            else:
                used.update(node.input)
        for index, tensor in reversed(list(enumerate(self._graph.initializer))):
            if tensor.name not in used:
                del self._graph.initializer[index]

    def _named(self, inputs: tuple[Any, ...]) -> list[str]:
        names = [value if isinstance(value, str) else self._name() for value in inputs]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return names

    def _name(self) -> str:
        self._count += 1
        return f"edit_{self._count}"
