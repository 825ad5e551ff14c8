"""`check`: limits, baselines, and the verdict on each model."""
