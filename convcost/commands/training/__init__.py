"""`--train`: its options, the figures of a step, and what would make one fit."""
