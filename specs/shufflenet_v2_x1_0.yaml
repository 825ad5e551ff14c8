description: ShuffleNet V2 1.0x
source: Ma et al. 2018, arXiv:1807.11164, figure 3 and table 5
kind: mobile classifiers
reference: torchvision:shufflenet_v2_x1_0
vars: {channels: 116, size: 224, classes: 1000}
input: [3, size, size]
blocks:
  conv_bn(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm
  separable(c, stride): conv_bn(input.channels, 3, stride, groups=depthwise) -> conv_bn(c, 1) -> relu
  down(half):
    - left: input -> separable(half, 2)
    - right: input -> conv_bn(half, 1) -> relu -> separable(half, 2)
    - concat(left, right) -> shuffle(2)
  unit(half):
    - left: input -> slice(0, half)
    - right: input -> slice(half, 2*half) -> conv_bn(half, 1) -> relu -> separable(half, 1)
    - concat(left, right) -> shuffle(2)
  stage(c, n): down(c/2) -> unit(c/2, repeat=n - 1)
layers:
  - stem: conv_bn(24, 3, stride=2) -> relu -> maxpool(3, stride=2, padding=1)
  - stage2: stage(channels, 4)
  - stage3: stage(2*channels, 8)
  - stage4: stage(4*channels, 4)
  - conv5: conv_bn(1024, 1) -> relu
  - head: global_avgpool -> flatten -> linear(classes)
