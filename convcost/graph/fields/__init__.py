"""The algebra of receptive fields: what each tensor position has seen of the input."""
