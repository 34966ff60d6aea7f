# All the leaves. baseline.pyx, avx2.pyx and avx512.pyx compile this file for their processors.
# Each included file uses only those before it.

from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MIN, FLT_MAX
from libc.math cimport exp, fabs, ilogb, ldexp
from libc.stdint cimport int8_t, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .table cimport (
    BATCH_SIZE, FLOAT64_BATCH_SIZE, GATHER_SIZE, MIN_LOGIT, MIN_MAGNITUDE, MIN_PRUNED_SIZE,
    TILE_ROWS, AdamCoefficients, BooleanTables, ElmanLayer, GemmArguments, GradientScale, PanelView,
    SimdTable, Size, SoftmaxTerms, SparseMatrix, build_gemm,
)

include "simd_math.pxi"
include "rows.pxi"
include "gemm.pxi"
include "elman.pxi"
include "softmax.pxi"
include "gradient.pxi"
include "comparison.pxi"
include "saliency.pxi"
include "training.pxi"
include "boolean.pxi"

cdef SimdTable table = SimdTable(
    lane_count=LANES, panel_width=PANEL, short_lane_count=SHORTS, has_fma=HAS_FMA,
    add_scaled=add_scaled, scale_row=scale_row, raise_to_max=raise_to_max, compute_dot=compute_dot,
    find_max=find_max, find_min=find_min, find_max_product=find_max_product,
    gather_rows=gather_rows, multiply=multiply, multiply_sparse_row=multiply_sparse_row, pack=pack,
    pack_transposed=pack_transposed, activate=activate, add_recurrence=add_recurrence,
    step_batch=step_batch, step_sequence=step_sequence, begin_half_step=begin_half_step,
    finish_half_step=finish_half_step, apply_derivatives=apply_derivatives,
    apply_state_derivatives=apply_state_derivatives,
    compute_relative_derivatives=compute_relative_derivatives, backward_batch=backward_batch,
    backward_sequence=backward_sequence, compute_softmax_terms=compute_softmax_terms,
    exponentiate_logits=exponentiate_logits, normalize_columns=normalize_columns,
    compute_margin_drift=compute_margin_drift, attribute_rows=attribute_rows,
    renormalize=renormalize, is_below_floor=is_below_floor, is_out_of_range=is_out_of_range,
    clamp_magnitudes=clamp_magnitudes, add_magnitudes=add_magnitudes,
    attribute_float64=attribute_float64, backward_float64=backward_float64,
    backward_pruned=backward_pruned, attribute_pruned=attribute_pruned, count_flips=count_flips,
    is_negligible=is_negligible, list_nonzero=list_nonzero, count_salient=count_salient,
    find_max_uses=find_max_uses, relax_paths=relax_paths, binarize_states=binarize_states,
    round_to_grid=round_to_grid, clamp_weights=clamp_weights, mask_fixed_weights=mask_fixed_weights,
    update_adam=update_adam, step_signs=step_signs, count_influence=count_influence,
)
TABLE = PyCapsule_New(&table, "SimdTable", NULL)
