from satrnn._kernels.packed_weights import PackedWeights
from satrnn._util.arrays import F32, F64, Codes, Indices

def generate_outputs(
    weights: PackedWeights,
    next_inputs: Codes,
    temperature: float,
    uniforms: F64,
    override_indices: Indices,
    override_values: F32,
    state: F32,
    out: Codes,
) -> int: ...
