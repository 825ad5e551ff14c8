description: EfficientNet-B0
source: Tan and Le 2019, arXiv:1905.11946, table 1
kind: mobile classifiers
reference: torchvision:efficientnet_b0
vars: {width: 1.0, depth: 1.0, size: 224, classes: 1000}  # compound scaling sets the first three
input: [3, size, size]
blocks:
  conv_bn(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm
  excite(squeezed):
    - gate: global_avgpool -> conv(squeezed, 1) -> silu -> conv(input.channels, 1) -> sigmoid
    - mul(input, gate)
  mbconv(t, k, c, stride, residual):
    - expand: conv_bn(t*input.channels, 1) -> silu if t > 1
    - spatial: conv_bn(expand.channels, k, stride, groups=depthwise) -> silu
    - excite(input.channels // 4)
    - project: conv_bn(divisible(c*width, 8), 1)
    - add(input, project) if residual
  stage(t, k, c, n, stride): mbconv(t, k, c, stride if index == 0 else 1, residual=index > 0, repeat=ceil(n*depth))
layers:
  - stem: conv_bn(divisible(32*width, 8), 3, stride=2) -> silu
  - stage1: stage(1, 3, 16, 1, 1)
  - stage2: stage(6, 3, 24, 2, 2)
  - stage3: stage(6, 5, 40, 2, 2)
  - stage4: stage(6, 3, 80, 3, 2)
  - stage5: stage(6, 5, 112, 3, 1)
  - stage6: stage(6, 5, 192, 4, 2)
  - stage7: stage(6, 3, 320, 1, 1)
  - features: conv_bn(4*stage7.channels, 1) -> silu
  - head: global_avgpool -> flatten -> dropout(0.2) -> linear(classes)
