"""PyTorch's eager mode: its kinds of kernel, their predicted time, and how to time it."""
