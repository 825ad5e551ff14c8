"""ONNX Runtime on a CPU: what it fuses, its layouts, its kinds of kernel, and how to time it."""
