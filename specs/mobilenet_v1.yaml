description: MobileNetV1
source: Howard et al. 2017, arXiv:1704.04861, table 1
kind: mobile classifiers
vars: {width: 1.0, size: 224, classes: 1000}
input: [3, size, size]
blocks:
  unit(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm -> relu
  separable(c, stride):
    - spatial: unit(input.channels, 3, stride, groups=depthwise)
    - pointwise: unit(round(c*width), 1)
  stage(c, n, stride): separable(c, stride if index == 0 else 1, repeat=n)
layers:
  - stem: unit(round(32*width), 3, stride=2)
  - stage1: stage(64, 1, 1)
  - stage2: stage(128, 2, 2)
  - stage3: stage(256, 2, 2)
  - stage4: stage(512, 6, 2)
  - stage5: stage(1024, 2, 2)
  - head: global_avgpool -> flatten -> linear(classes)
