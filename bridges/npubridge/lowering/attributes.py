"""What may be left unread on an op, and what must not be."""

from __future__ import annotations

from npubridge.errors import UnsupportedError
from npubridge.lowering.op import Op
from npubridge.lowering.scales import SCALE_ATTRIBUTE

# Bookkeeping, and hints on how to compute rather than what.
BOOKKEEPING = frozenset(
    """
    op_role op_role_var op_namescope op_callstack op_device with_quant_attr name place stop_gradient persistable
    struct_name is_test use_cudnn use_mkldnn use_onednn use_quantizer mkldnn_data_type onednn_data_type force_cpu
    force_fp32_output exhaustive_search workspace_size_MB use_addto inplace x_data_format y_data_format
    Scale_in Scale_out Scale_x Scale_y Scale_weights Scale_in_eltwise __@kernel_type_attr@__
    quantization_type quantize_weight_bits bit_length weight_bits activation_bits skip_quant out_threshold
    """.split()  # noqa: SIM905
)

# An optimiser's fusions. Where one is set, a converter that does not know of it would be wrong.
FUSIONS = frozenset(
    """
    with_act act_type activation_type fuse_activation fuse_relu fuse_brelu fuse_with_relu fuse_residual_connection
    fuse_relu_before_depthwise_conv fuse_elementwise_op_type fuse_scale fuse_scaleact scale_activation_type enable_int8
    fused_reshape_X fused_reshape_Y fused_reshape_Out fused_transpose_X fused_transpose_Y fused_transpose_Out
    """.split()  # noqa: SIM905
)


def unread_attributes(op: Op, ignored: frozenset[str]) -> set[str]:
    """The attributes that a converter passed over. Refuses the op if it passed over an input or a fusion."""
    for argument in op.info.inputs.keys() - op.read - ignored:
        if op.has_input(argument):
            raise UnsupportedError(f"its input {argument} is not supported")
    unread = set(op.info.attrs) - op.read - ignored - BOOKKEEPING
    for name in sorted(unread & FUSIONS):
        if value := op.info.attrs[name]:
            raise UnsupportedError(f"{name}={value!r} is not supported")
    return {name for name in unread - FUSIONS if not SCALE_ATTRIBUTE.search(name)}
