description: ConvNeXt-T
source: Liu et al. 2022, arXiv:2201.03545, figure 4
kind: classifiers
reference: torchvision:convnext_tiny
vars: {width: 96, kernel: 7, size: 224, classes: 1000, depths: [3, 3, 9, 3]}
input: [3, size, size]
blocks:
  block(c):
    - spatial: conv(c, kernel, padding=same, groups=depthwise) -> layernorm
    - mlp: conv(4*c, 1) -> gelu -> conv(c, 1) -> scale
    - add(input, mlp)
  down(c): layernorm -> conv(c, 2, stride=2)
layers:
  - stem: conv(width, 4, stride=4) -> layernorm
  - stage1: block(width, repeat=depths[0])
  - stage2: down(2*width) -> block(2*width, repeat=depths[1])
  - stage3: down(4*width) -> block(4*width, repeat=depths[2])
  - stage4: down(8*width) -> block(8*width, repeat=depths[3])
  - head: global_avgpool -> layernorm -> flatten -> linear(classes)
