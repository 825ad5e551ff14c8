"""`verify`: our counts, held against independent witnesses."""
