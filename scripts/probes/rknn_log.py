"""Where rknn-toolkit2 placed each layer, which only the tables in its verbose log tell."""

import re
from itertools import pairwise
from typing import NamedTuple

_LAYER = re.compile(r"\] (\d+) +(\w+) +\w+ +(CPU|NPU|GPU) +(\S+) +(\S+) +\S+ +\S+ +\w+:(\S+)")
_READ = re.compile(r"\] (\d+) +\w+ +(\S+) .*\| 0x")  # a layer's number, and a tensor that it reads
_COPY = "New_input_"  # of an image with few channels, which RKNN first brings into its own layout


class Layer(NamedTuple):
    number: str
    op: str
    place: str
    input_shapes: str
    output_shapes: str
    name: str


def cpu_layers(log):
    """The layers that are not on the NPU, but for reshapes of the graph's own inputs and outputs."""
    layers = [Layer(*row) for row in _LAYER.findall(log)]
    if not layers:
        raise RuntimeError("the log has no layer table")
    inputs = {layer.name for layer in layers if layer.op == "InputOperator"}
    reads_an_input = {number for number, tensor in _READ.findall(log) if tensor.removeprefix(_COPY) in inputs}
    # The tables do not name a layer's results, but an output is listed right after the layer that makes it.
    makes_an_output = {
        layer.number
        for layer, after in pairwise(layers)
        if after.op == "OutputOperator" and after.input_shapes == layer.output_shapes
    }
    return [
        f"{layer.op} {layer.input_shapes}"
        for layer in layers
        if layer.place != "NPU"
        and layer.op not in ("InputOperator", "OutputOperator")
        and not (layer.op == "Reshape" and layer.number in reads_an_input | makes_an_output)
    ]
