description: Swin-T
source: Liu et al. 2021, arXiv:2103.14030, figure 3
kind: transformers
reference: torchvision:swin_t
vars: {width: 96, window: 7, size: 224, classes: 1000, depths: [2, 2, 6, 2]}
input: [3, size, size]
blocks:
  block(heads, shift):
    - mix: layernorm -> attention(heads, window=window, shift=shift, relative=true)
    - mixed: add(input, mix)
    - mlp: layernorm -> conv(4*input.channels, 1) -> gelu -> conv(input.channels, 1)
    - add(mixed, mlp)
  stage(n, heads): block(heads, shift=index % 2 * (window // 2), repeat=n)
  merge: pad(0, input.size % 2) -> pixel_unshuffle(2) -> layernorm -> conv(2*input.channels, 1, bias=false)
layers:
  - patches: conv(width, 4, stride=4) -> layernorm
  - stage1: stage(depths[0], heads=3)
  - stage2: merge -> stage(depths[1], heads=6)
  - stage3: merge -> stage(depths[2], heads=12)
  - stage4: merge -> stage(depths[3], heads=24)
  - head: layernorm -> global_avgpool -> flatten -> linear(classes)
