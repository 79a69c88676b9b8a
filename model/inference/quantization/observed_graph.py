"""An OpenVINO graph with a hook at each activation that is quantized."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator

from model.inference.backends.openvino_graph import Node, OpenVinoGraph
from model.network.layers import Activation, Conv, Head, Layer, Route, Shortcut, get_input_indices
from model.network.model import Model


class ObservedGraph(OpenVinoGraph, ABC):
    """Passes each output that is to be stored in 8 bits through `_observe`."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, full_precision=True)
        self._consumers: defaultdict[int, list[int]] = defaultdict(list)
        self._live_layers: list[tuple[int, Layer]] = []
        """The layers that a head depends on, which are those that the forward pass runs."""
        for index, layer in reversed(list(enumerate(self._layers))):
            if isinstance(layer, Head) or self._consumers[index]:
                self._live_layers.insert(0, (index, layer))
                for source in get_input_indices(layer, index):
                    self._consumers[source].append(index)
        self._pending_indices: Iterator[int] = iter(())

    def activate(self, features: Node, activation: Activation) -> Node:
        return self._observe_next(super().activate(features, activation))

    def concatenate(self, parts: list[Node]) -> Node:
        return self._observe_next(super().concatenate(parts))

    @abstractmethod
    def _observe(self, features: Node, index: int) -> Node:
        """Return the node that replaces the output of layer `index`."""

    def _build_outputs(self, pixels: Node) -> list[Node]:
        # The forward pass calls `activate` or `concatenate` exactly once for each of these layers, in order.
        self._pending_indices = (
            index
            for index, layer in self._live_layers
            if isinstance(layer, Conv | Shortcut) or (isinstance(layer, Route) and len(layer.sources) > 1)
        )
        return super()._build_outputs(pixels)

    def _observe_next(self, features: Node) -> Node:
        index = next(self._pending_indices)
        # Unquantized, a head's input keeps its precision, and a shortcut fuses with its convolution.
        return (
            features if self._is_consumed_only_by(index, Head, Shortcut) else self._observe(features, index)
        )

    def _is_consumed_only_by(self, index: int, *layer_types: type) -> bool:
        """Return whether layer `index` is read only by the next layer, which is one of `layer_types`."""
        return self._consumers[index] == [index + 1] and isinstance(self._layers[index + 1], layer_types)
