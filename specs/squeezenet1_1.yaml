description: SqueezeNet 1.1
source: Iandola et al. 2016, arXiv:1602.07360; version 1.1 pools earlier
kind: mobile classifiers
reference: torchvision:squeezenet1_1
vars: {size: 224, classes: 1000}
input: [3, size, size]
blocks:
  halve: maxpool(3, stride=2, ceil_mode=true)
  fire(c):
    - squeeze: conv(c, 1) -> relu
    - expand1x1: squeeze -> conv(4*c, 1) -> relu
    - expand3x3: squeeze -> conv(4*c, 3, padding=1) -> relu
    - concat(expand1x1, expand3x3)
layers:
  - stem: conv(64, 3, stride=2) -> relu -> halve
  - stage1: fire(16, repeat=2) -> halve
  - stage2: fire(32, repeat=2) -> halve
  - stage3: fire(48, repeat=2)
  - stage4: fire(64, repeat=2)
  - head: dropout -> conv(classes, 1) -> relu -> global_avgpool -> flatten
