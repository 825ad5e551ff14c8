description: MobileNetV3-Large
source: Howard et al. 2019, arXiv:1905.02244, table 1
kind: mobile classifiers
reference: torchvision:mobilenet_v3_large
vars: {size: 224, classes: 1000}
input: [3, size, size]
blocks:
  conv_bn(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm
  excite(c):
    - gate: global_avgpool -> conv(divisible(c // 4, 8), 1) -> relu -> conv(c, 1) -> hardsigmoid
    - mul(input, gate)
  bneck(k, hidden, c, act, stride=1, se=false):
    - expand: conv_bn(hidden, 1) -> act if hidden != input.channels
    - spatial: conv_bn(hidden, k, stride, groups=depthwise) -> act
    - excite(hidden) if se
    - project: conv_bn(c, 1)
    - add(input, project) if stride == 1 and input.channels == c
layers:
  - stem: conv_bn(16, 3, stride=2) -> hardswish
  - stage1: bneck(3, 16, 16, relu)
  - stage2: bneck(3, 64, 24, relu, stride=2) -> bneck(3, 72, 24, relu)
  - stage3: bneck(5, 72, 40, relu, stride=2, se=true) -> bneck(5, 120, 40, relu, se=true, repeat=2)
  - stage4: bneck(3, 240, 80, hardswish, stride=2) -> bneck(3, [200, 184, 184][index], 80, hardswish, repeat=3)
  - stage5: bneck(3, [480, 672][index], 112, hardswish, se=true, repeat=2)
  - stage6: bneck(5, 672, 160, hardswish, stride=2, se=true) -> bneck(5, 960, 160, hardswish, se=true, repeat=2)
  - features: conv_bn(960, 1) -> hardswish
  - head: global_avgpool -> flatten -> linear(1280) -> hardswish -> dropout(0.2) -> linear(classes)
