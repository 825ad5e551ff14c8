description: MobileViT-S
source: Mehta and Rastegari 2022, arXiv:2110.02178, figure 1b and table 4
kind: transformers
reference: timm:mobilevit_s
vars: {expansion: 4, size: 256, classes: 1000, dims: [144, 192, 240], depths: [2, 4, 3]}
input: [3, size, size]
blocks:
  conv_bn(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm
  mv2(c, stride=1):
    - expand: conv_bn(expansion*input.channels, 1) -> silu
    - spatial: conv_bn(expand.channels, 3, stride, groups=depthwise) -> silu
    - project: conv_bn(c, 1)
    - add(input, project) if stride == 1 and input.channels == c
  transformer(d):  # a pixel meets those that have its place in the other patches
    - mix: layernorm -> attention(4, window=(1, input.width))
    - mixed: add(input, mix)
    - mlp: layernorm -> conv(2*d, 1) -> silu -> conv(d, 1)
    - add(mixed, mlp)
  mobilevit(d, n):
    - local: conv_bn(input.channels, 3) -> silu -> conv(d, 1, bias=false)
    - even: upsample(size=2*ceil(input.size / 2), mode=bilinear)
    - unfold: reshape(d, even.height/2, 2, even.width/2, 2) -> permute(1, 3, 5, 2, 4) -> reshape(d, 4, -1)
    - tokens: transformer(d, repeat=n) -> layernorm
    - fold: reshape(d, 2, 2, even.size/2) -> permute(1, 4, 2, 5, 3) -> reshape(d, even.size)
    - project: upsample(size=input.size, mode=bilinear) -> conv_bn(input.channels, 1) -> silu
    - fuse: concat(input, project) -> conv_bn(input.channels, 3) -> silu
layers:
  - stem: conv_bn(16, 3, stride=2) -> silu
  - stage1: mv2(32)
  - stage2: mv2(64, stride=2) -> mv2(64, repeat=2)
  - stage3: mv2(96, stride=2) -> mobilevit(dims[0], depths[0])
  - stage4: mv2(128, stride=2) -> mobilevit(dims[1], depths[1])
  - stage5: mv2(160, stride=2) -> mobilevit(dims[2], depths[2])
  - features: conv_bn(640, 1) -> silu
  - head: global_avgpool -> flatten -> linear(classes)
