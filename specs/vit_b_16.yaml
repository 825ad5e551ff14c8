description: ViT-B/16
source: Dosovitskiy et al. 2021, arXiv:2010.11929, figure 1 and table 1
kind: transformers
reference: torchvision:vit_b_16
vars: {width: 768, depth: 12, heads: 12, patch: 16, size: 224, classes: 1000}
input: [3, size, size]
blocks:
  block:
    - mix: layernorm -> attention(heads)
    - mixed: add(input, mix)
    - mlp: layernorm -> conv(4*width, 1) -> gelu -> conv(width, 1)
    - add(mixed, mlp)
layers:
  - patches: conv(width, patch, stride=patch) -> reshape(width, -1)
  - token: learned(width, 1)
  - tokens: concat(token, patches, axis=2)
  - positions: learned(width, tokens.size)
  - encoder: add(tokens, positions) -> block(repeat=depth)
  - head: layernorm -> slice(0, 1, axis=2) -> flatten -> linear(classes)
