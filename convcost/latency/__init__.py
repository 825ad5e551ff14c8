"""Predicted time: a layer's work in a few terms, and a device's price for each."""
