description: MobileNetV2
source: Sandler et al. 2018, arXiv:1801.04381, table 2
kind: mobile classifiers
reference: torchvision:mobilenet_v2
vars: {width: 1.0, size: 224, classes: 1000}
input: [3, size, size]
blocks:
  conv_bn(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm
  inverted(t, c, stride, residual):
    - expand: conv_bn(t*input.channels, 1) -> relu6 if t > 1
    - spatial: conv_bn(expand.channels, 3, stride, groups=depthwise) -> relu6
    - project: conv_bn(divisible(c*width, 8), 1)
    - add(input, project) if residual
  stage(t, c, n, stride): inverted(t, c, stride if index == 0 else 1, residual=index > 0, repeat=n)
layers:
  - stem: conv_bn(divisible(32*width, 8), 3, stride=2) -> relu6
  - stage1: stage(1, 16, 1, 1)
  - stage2: stage(6, 24, 2, 2)
  - stage3: stage(6, 32, 3, 2)
  - stage4: stage(6, 64, 4, 2)
  - stage5: stage(6, 96, 3, 1)
  - stage6: stage(6, 160, 3, 2)
  - stage7: stage(6, 320, 1, 1)
  - features: conv_bn(divisible(1280*max(1, width), 8), 1) -> relu6
  - head: global_avgpool -> flatten -> dropout(0.2) -> linear(classes)
