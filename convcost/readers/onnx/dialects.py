"""Quantized and fused operators, as the standard operator that each stands for."""

from typing import NamedTuple


class Standard(NamedTuple):
    op_type: str
    operands: tuple[int, ...] | slice = slice(None)  # the rest are scales and zero points
    output_type: str | int = "same"  # as the first operand; or int32, or float; or as the operand in that place
    channels_last: bool = False


_SAME_IN_BOTH = {
    "QLinearConv": Standard("Conv", (0, 3, 8), 7),
    "QLinearMatMul": Standard("MatMul", (0, 3), 7),
    "ConvInteger": Standard("Conv", (0, 1), "int32"),
    "MatMulInteger": Standard("MatMul", (0, 1), "int32"),
    "DequantizeLinear": Standard("DequantizeLinear", (0,), 1),
    "QuantizeLinear": Standard("QuantizeLinear"),
    "SimplifiedLayerNormalization": Standard("RMSNormalization"),
}
# Operand positions are from ONNX Runtime's docs/ContribOperators.md.
_ONNX_RUNTIME = {
    "QLinearAdd": Standard("Add", (0, 3)),
    "QLinearMul": Standard("Mul", (0, 3)),
    "QLinearWhere": Standard("Add", (1, 4, 0)),
    "QLinearConcat": Standard("Concat", slice(2, None, 3)),
    **{
        f"QLinear{name}": Standard(name, (0,))
        for name in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "ReduceMean")
    },
    "QGemm": Standard("Gemm", (0, 3, 6), 8),
    "MatMulInteger16": Standard("MatMul", (0, 1), "int32"),
    "MatMulIntegerToFloat": Standard("MatMul", (0, 1, 6), "float"),
    "DynamicQuantizeMatMul": Standard("MatMul", (0, 1, 4)),
    "MatMulNBits": Standard("MatMulNBits", (0, 1, 5)),
    "DynamicQuantizeLSTM": Standard("LSTM", (0, 1, 2, 3)),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), Standard("SkipLayerNormalization")),
    "FusedConv": Standard("Conv"),
    "FusedGemm": Standard("Gemm"),
    "FusedMatMul": Standard("MatMul"),
    "TransposeMatMul": Standard("MatMul"),
    "NhwcConv": Standard("Conv", channels_last=True),  # which alone has its weight's channels last too
    "NhwcFusedConv": Standard("Conv", channels_last=True),
    "NhwcMaxPool": Standard("MaxPool", channels_last=True),
    **dict.fromkeys(("Gelu", "FastGelu", "QuickGelu", "BiasGelu"), Standard("Gelu")),
}


def standard_for(domain: str, op_type: str) -> Standard | None:
    """None for an operator of a domain that we do not know."""
    if domain in ("", "ai.onnx"):
        return _SAME_IN_BOTH.get(op_type) or Standard(op_type)
    return (_SAME_IN_BOTH.get(op_type) or _ONNX_RUNTIME.get(op_type)) if domain == "com.microsoft" else None
