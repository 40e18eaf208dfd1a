"""Tiny ONNX span models, in which a token's logits depend on that token alone."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

USUAL_INPUTS = ("input_ids", "attention_mask")


def vocabulary_of(project):
    with open(f"{project.tokenizer}/tokenizer.json", encoding="utf-8") as file:
        return json.load(file)["model"]["vocab"]


def save_graph(
    project,
    path="model/model.onnx",
    *,
    answer=("at", "noon"),
    inputs=USUAL_INPUTS,
    outputs=("start_logits", "end_logits"),
    input_type=TensorProto.INT64,
    shape=("windows", "tokens"),
    extra_embeddings=0,
    hidden=(),
    positions=512,
    rounds=False,
    is_reversed=False,
    **saving,
):
    """Save a model whose best span runs from the first word of `answer` to the second."""
    ids = vocabulary_of(project)
    weights = {
        "unused": np.array([1]),  # about which ONNX Runtime logs a warning
        "zero": np.array(0),
        "step": np.array(1),
        "places": np.zeros(positions, np.float32),
    }
    nodes = [
        helper.make_node("Shape", [inputs[0]], ["shape"]),
        helper.make_node("Gather", ["shape", "step"], ["length"]),
        helper.make_node("Range", ["zero", "length", "step"], ["range"]),
        helper.make_node("Gather", ["places", "range"], ["by_place"]),
    ]
    for name, word in zip(outputs, answer, strict=False):
        table = np.random.default_rng(0).random((len(ids) + extra_embeddings, *hidden), np.float32)
        table[ids[word] % len(table)] = 9
        weights[f"{name} table"] = table
        nodes.append(helper.make_node("Gather", [f"{name} table", inputs[0]], [f"{name} exact"]))
        last = f"{name} exact"
        if rounds:
            rounded = [f"{name} {part}" for part in ("bytes", "scale", "offset")]
            nodes.append(helper.make_node("DynamicQuantizeLinear", [last], rounded))
            nodes.append(helper.make_node("DequantizeLinear", rounded, [f"{name} rounded"]))
            last = f"{name} rounded"
        nodes.append(helper.make_node("Identity", [last], [name]) if hidden else add(last, "by_place", name))
    graph = helper.make_graph(
        nodes,
        "spans",
        [helper.make_tensor_value_info(name, input_type, shape) for name in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs[:: -1 if is_reversed else 1]],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"location": "Bergen"})  # which names no file
    file = project.folder / path
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, str(file), **saving)
    return file


def add(first, second, result):
    return helper.make_node("Add", [first, second], [result])
