"""Compilation of a Transformer's weights to an ONNX graph whose outputs are batch-invariant.

Published 8-bit exports scale activations by the largest value in the batch, so a text's vector
depends on its batch. Here each token has its own scale, and the products are exact integers.
A batch holds texts of one length, so there is no padding and no attention mask.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from lfstudio.core.arrays import FloatArray, NamedArrays
from lfstudio.embedding.model_files import FAMILIES

# Without VNNI, x86 adds pairs of byte products in 16 bits, and 2 * 255 * 64 just fits. Larger
# weights would be a little more exact on new processors and overflow on older ones.
_MAX_WEIGHT = 64
_MAX_ACTIVATION = 127
_ZERO_POINT = np.array(128, np.uint8)
_RUNTIME_OPERATORS = {"BiasGelu", "FusedMatMul", "MatMulIntegerToFloat"}
_RUNTIME_DOMAIN = "com.microsoft"
_RELATIVE_BIAS = "encoder.relative_attention_bias.weight"


def compile_network(weights: Mapping[str, FloatArray], config: Any, quantize: bool) -> NamedArrays:
    """Return the serialized graph, and the position tables that are looked up outside it.

    The graph maps `embeddings` (tokens, texts, dimension) to the last layer's token vectors. A
    family with relative positions also takes `position_bias` (heads, tokens, tokens).
    """
    builder = _GraphBuilder(weights, config, quantize)
    positions = weights["embeddings.position_embeddings.weight"][builder.family.first_position :]
    if (segments := weights.get("embeddings.token_type_embeddings.weight")) is not None:
        positions = positions + segments[0]
    arrays = {"graph": np.frombuffer(builder.build_model(), np.uint8), "positions": positions}
    if _RELATIVE_BIAS in weights:
        arrays["relative_bias"] = weights[_RELATIVE_BIAS]
    return arrays


class _GraphBuilder:
    """Methods add nodes and return the name of the result, a (tokens, dimension) matrix."""

    def __init__(self, weights: Mapping[str, FloatArray], config: Any, quantize: bool) -> None:
        self.weights = weights
        self.config = config
        self.quantize = quantize
        self.family = FAMILIES[config["model_type"]]
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        heads = config["num_attention_heads"]
        self.head_size = config["hidden_size"] // heads
        self.flat_shape = np.array([-1, config["hidden_size"]])
        self.tokens = self.emit("Reshape", "embeddings", self.flat_shape)
        length_and_texts = self.emit("Shape", "embeddings", end=2)
        self.head_shape = self.emit("Concat", length_and_texts, np.array([heads, -1]), axis=0)
        if quantize:
            token_count = self.emit("Shape", self.tokens, end=1)
            self.zero_points = self.emit("Expand", _ZERO_POINT, token_count)

    def build_model(self) -> bytes:
        tokens = self.add_layer_norm(self.tokens, "embeddings.LayerNorm")
        for layer in range(self.config["num_hidden_layers"]):
            tokens = self.add_attention(tokens, f"encoder.layer.{layer}.attention")
            tokens = self.add_feed_forward(tokens, f"encoder.layer.{layer}")
        result = self.emit("Reshape", tokens, self.emit("Shape", "embeddings"))
        names = ["embeddings", *(["position_bias"] if _RELATIVE_BIAS in self.weights else [])]
        inputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [None] * 3) for x in names]
        outputs = [helper.make_tensor_value_info(result, TensorProto.FLOAT, [None] * 3)]
        graph = helper.make_graph(self.nodes, "encoder", inputs, outputs, self.constants)
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()

    def add_attention(self, tokens: str, prefix: str) -> str:
        names = [f"{prefix}.{name}" for name in self.family.projections]
        query, key, value = self.add_projections(tokens, *names)
        query = self.emit("Add", query, self.weights[f"{names[0]}.bias"])
        query, key, value = (self.emit("Reshape", x, self.head_shape) for x in (query, key, value))
        # With the tokens' axis first, `transBatch` reads each head in place, without a copy.
        transposes = {"transBatchA": 1, "transBatchB": 1, "transB": 1}
        scores = self.emit("FusedMatMul", query, key, alpha=self.head_size**-0.5, **transposes)
        if _RELATIVE_BIAS in self.weights:
            scores = self.emit("Add", scores, "position_bias")
        context = self.emit("FusedMatMul", self.emit("Softmax", scores), value, transBatchB=1)
        context = self.emit("Transpose", context, perm=[2, 0, 1, 3])
        context = self.emit("Reshape", context, self.flat_shape)
        # Softmax cancels the keys' bias, and the values' bias folds into the output bias.
        output = f"{prefix}.{self.family.output}"
        value_bias = self.weights[f"{output}.weight"] * self.weights[f"{names[2]}.bias"]
        bias = self.weights[f"{output}.bias"] + value_bias.sum(axis=1)
        update = self.emit("Add", *self.add_projections(context, output), bias)
        return self.add_layer_norm(self.emit("Add", update, tokens), f"{prefix}.{self.family.norm}")

    def add_feed_forward(self, tokens: str, prefix: str) -> str:
        inner, outer = f"{prefix}.intermediate.dense", f"{prefix}.output.dense"
        inner_bias, outer_bias = self.weights[f"{inner}.bias"], self.weights[f"{outer}.bias"]
        hidden = self.emit("BiasGelu", *self.add_projections(tokens, inner), inner_bias)
        update = self.emit("Add", *self.add_projections(hidden, outer), outer_bias)
        return self.add_layer_norm(self.emit("Add", update, tokens), f"{prefix}.output.LayerNorm")

    def add_layer_norm(self, tokens: str, name: str) -> str:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        epsilon = self.config["layer_norm_eps"]
        return self.emit("LayerNormalization", tokens, gain, bias, epsilon=epsilon)

    def add_projections(self, tokens: str, *names: str) -> list[str]:
        """Multiply the tokens by each named layer's weights, without its bias."""
        matrices = [self.weights[f"{name}.weight"].T for name in names]
        if not self.quantize:
            return [self.emit("MatMul", tokens, matrix) for matrix in matrices]
        maxima = self.emit("ReduceMax", self.emit("Abs", tokens), np.array([-1]))
        scales = self.emit("Mul", maxima, np.array(1 / _MAX_ACTIVATION, np.float32))
        flat_scales = self.emit("Reshape", scales, np.array([-1]))
        quantized = self.emit("QuantizeLinear", tokens, flat_scales, self.zero_points, axis=0)
        return [self.emit("Mul", self.add_matmul(quantized, matrix), scales) for matrix in matrices]

    def add_matmul(self, quantized: str, matrix: FloatArray) -> str:
        """Multiply by `matrix`, quantized to 8 bits with one scale per column."""
        scales = np.maximum(np.abs(matrix).max(axis=0) / _MAX_WEIGHT, 1e-20)
        integers = np.rint(matrix / scales).astype(np.int8)
        one = np.array(1, np.float32)
        return self.emit("MatMulIntegerToFloat", quantized, integers, one, scales, _ZERO_POINT)

    def emit(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.add_constant(item) for item in inputs]
        result = f"{operator}_{len(self.nodes)}"
        domain = _RUNTIME_DOMAIN if operator in _RUNTIME_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name
