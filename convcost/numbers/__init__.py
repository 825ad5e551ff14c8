"""Exact, symbolic and columnar numbers, and how people write them."""
