"""The CI gate: limits, baselines, and the verdict on each model."""
