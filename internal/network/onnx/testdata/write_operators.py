"""Write graphs that use operators in ways that exporters seldom do.

Their tests compare colep with ONNX Runtime. Run in this folder. Needs numpy and onnx.
"""

from itertools import product
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)


class Graph:
    """A graph on images of 3×12×10, each of whose results is an output."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.outputs: list[str] = []

    def node(self, op: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def output(self, op: str, *inputs: str | np.ndarray, **attributes: Any) -> None:
        self.outputs.append(self.node(op, *inputs, **attributes))

    def save(self, name: str, opset: int) -> None:
        image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, 12, 10])
        outputs = [
            helper.make_tensor_value_info(o, onnx.TensorProto.FLOAT, None) for o in self.outputs
        ]
        graph = helper.make_graph(self.nodes, name, [image], outputs, self.constants)
        opsets = [helper.make_opsetid("", opset)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), f"{name}.onnx")


def weights(*shape: int) -> np.ndarray:
    return RANDOM.normal(size=shape).astype(np.float32)


def resizes() -> None:
    g = Graph()
    filters: list[dict[str, Any]] = [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1},
        *(
            {"nearest_mode": m}
            for m in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        ),
    ]
    for options, mode in product(filters, ["half_pixel", "align_corners", "asymmetric"]):
        g.output(
            "Resize",
            "x",
            "",
            np.float32([1, 1, 0.5, 1.7]),
            coordinate_transformation_mode=mode,
            **options,
        )
    g.output("Resize", "x", "", "", np.int64([17, 4]), axes=[3, 2], mode="linear")
    last = g.node("Transpose", "x", perm=[0, 2, 3, 1])
    g.output("Resize", last, "", np.float32([1, 2, 3, 1]), mode="linear")
    g.output("Resize", g.node("Reshape", "x", np.int64([0, 3, 120])), "", np.float32([1, 1, 0.3]))
    g.save("operators_resize", 19)


def newer() -> None:
    g = Graph()
    g.output(
        "ConvTranspose", "x", weights(3, 2, 3, 2), weights(2), strides=[2, 3], pads=[2, 0, 1, 1]
    )
    g.output(
        "ConvTranspose", "x", weights(3, 2, 2, 2), group=3, dilations=[2, 1], pads=[3, 0, 0, 0]
    )
    g.output("ConvTranspose", "x", weights(3, 1, 1, 1), strides=[2, 2], output_padding=[1, 0])
    deep = g.node("SpaceToDepth", "x", blocksize=2)
    g.output("DepthToSpace", deep, blocksize=2, mode="CRD")
    g.output("DepthToSpace", deep, blocksize=2)
    g.output("GroupNormalization", deep, weights(12), weights(12), num_groups=4)
    g.output("LayerNormalization", deep, weights(6, 5), axis=2, epsilon=0.1)
    g.output("Neg", g.node("Softmax", "x", axis=2))
    g.output("Tile", "x", np.int64([1, 2, 1, 2]))
    g.output("HardSigmoid", g.node("Mul", "x", weights(10)), alpha=2.0, beta=0.1)
    g.output(
        "Div",
        weights(3, 1, 1),
        g.node("Pow", g.node("Add", "x", weights(1) ** 2 + 1), np.array(3, "f")),
    )
    tokens = g.node("Reshape", "x", np.int64([0, 30, 12]))
    keys = g.node("Slice", g.node("Neg", tokens), np.int64([2]), np.int64([9]), np.int64([1]))
    g.output(
        "Attention", tokens, keys, keys, weights(30, 7), q_num_heads=3, kv_num_heads=3, scale=2.0
    )
    g.output("MatMul", "x", weights(3, 10, 2))
    shares = g.node("Softmax", tokens)
    g.output("Where", g.node("IsNaN", shares), np.array(0, "f"), shares)
    g.output("Attention", tokens, keys, keys, np.ones((30, 7), bool), q_num_heads=3, kv_num_heads=3)
    mask = g.node("ScatterND", weights(12, 10), np.int64([[2], [-1]]), weights(2, 10))
    g.output("Where", g.node("Less", mask, np.array(0, "f")), "x", weights(10))
    g.output("Where", weights(3, 1, 1) > 0, mask, "x")
    g.save("operators_23", 23)


def older() -> None:
    g = Graph()
    g.output("Upsample", "x", scales=[1.0, 1.0, 2.0, 1.5])
    g.output("Upsample", "x", scales=[1.0, 1.0, 1.5, 2.0], mode="linear")
    g.output("Neg", g.node("Softmax", g.node("Clip", "x", min=0.0, max=0.5), axis=2))
    g.save("operators_7", 7)


if __name__ == "__main__":
    resizes()
    newer()
    older()
