"""Write the ONNX graph of one transformer layer, without weights, for each base model.

python -m training.graphs
"""

import onnx
from onnx import TensorProto, helper, parser

from user_memory.models.reader.bases import ENGLISH, MOST_TOKENS, MULTILINGUAL, WIDTH, Base
from user_memory.models.reader.network import GRAPHS

SHAPES = {
    "query": (WIDTH, WIDTH),
    "key": (WIDTH, WIDTH),
    "value": (WIDTH, WIDTH),
    "mix": (WIDTH, WIDTH),
    "widen": (WIDTH, 4 * WIDTH),
    "narrow": (4 * WIDTH, WIDTH),
}

# DeBERTa adds each query's affinity to its distance from the key, and the reverse.
DISTANCE_INPUTS = ", int64[1] first, int64[1] last, int64[H, N, N] to_key, int64[H, N, N] to_query"
DISTANCE_SCORES = """
    last_axis = Constant <value_ints = [2]> ()
    near_keys = Slice(distance_key, first, last, last_axis)
    near_queries = Slice(distance_query, first, last, last_axis)
    keys_by_row = Transpose <perm = [1, 0, 2]> (key_heads)
    query_by_distance = MatMul(queries, near_keys)
    key_by_distance = MatMul(keys_by_row, near_queries)
    from_query = GatherElements <axis = 2> (query_by_distance, to_key)
    from_key_by_row = GatherElements <axis = 2> (key_by_distance, to_query)
    from_key = Transpose <perm = [0, 2, 1]> (from_key_by_row)
    scores = Sum(content, from_query, from_key)
"""


def linear(name: str, given: str) -> str:
    """The step that applies one of the layer's 8-bit matrices."""
    arguments = f'{given}, {name}, {name}_scale, "", {name}_bias'
    return f"{name}_out = com.microsoft.DynamicQuantizeMatMul({arguments})"


def layer(base: Base) -> onnx.ModelProto:
    """A graph from `states` to `output`, each with a row for each token."""
    head_width = WIDTH // base.heads
    terms = 3 if base.relative else 1
    norm = f"LayerNormalization <epsilon = {base.epsilon}>"
    model = parser.parse_model(f"""
    <ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>
    layer (float[N, {WIDTH}] states {DISTANCE_INPUTS if base.relative else ""})
        => (float[N, {WIDTH}] output)
    {{
        by_head = Constant <value_ints = [-1, {base.heads}, {head_width}]> ()
        by_token = Constant <value_ints = [-1, {WIDTH}]> ()
        damping = Constant <value_float = {(head_width * terms) ** -0.5}> ()
        {linear("query", "states")}
        {linear("key", "states")}
        {linear("value", "states")}
        query_heads = Reshape(query_out, by_head)
        key_heads = Reshape(key_out, by_head)
        value_heads = Reshape(value_out, by_head)
        queries = Transpose <perm = [1, 0, 2]> (query_heads)
        keys = Transpose <perm = [1, 2, 0]> (key_heads)
        values = Transpose <perm = [1, 0, 2]> (value_heads)
        content = MatMul(queries, keys)
        {DISTANCE_SCORES if base.relative else "scores = Identity(content)"}
        damped = Mul(scores, damping)
        attention = Softmax(damped)
        gathered = MatMul(attention, values)
        gathered_by_token = Transpose <perm = [1, 0, 2]> (gathered)
        joined = Reshape(gathered_by_token, by_token)
        {linear("mix", "joined")}
        mixed = Add(mix_out, states)
        attended = {norm} (mixed, mix_norm_scale, mix_norm_shift)
        {linear("widen", "attended")}
        activated = com.microsoft.Gelu(widen_out)
        {linear("narrow", "activated")}
        narrowed = Add(narrow_out, attended)
        output = {norm} (narrowed, narrow_norm_scale, narrow_norm_shift)
    }}
    """)
    blanks = []
    for name, (inputs, outputs) in SHAPES.items():
        blanks.append(blank(name, [inputs, outputs], TensorProto.INT8))
        blanks += [blank(f"{name}_scale", [outputs]), blank(f"{name}_bias", [outputs])]
    for name in base.norms(0):
        blanks += [blank(f"{name}_scale", [WIDTH]), blank(f"{name}_shift", [WIDTH])]
    if base.relative:
        shape = [base.heads, head_width, 2 * MOST_TOKENS - 1]
        blanks += [blank("distance_key", shape), blank("distance_query", shape)]
    model.graph.initializer.extend(blanks)
    helper.strip_doc_string(model)
    return model


def blank(name: str, shape: list[int], kind: int = TensorProto.FLOAT) -> TensorProto:
    """A weight that is filled in when the graph is loaded."""
    tensor = TensorProto(name=name, dims=shape, data_type=kind, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="filled-in")
    return tensor


if __name__ == "__main__":
    for base in (ENGLISH, MULTILINGUAL):
        (GRAPHS / f"{base.name}.onnx").write_bytes(layer(base).SerializeToString())
