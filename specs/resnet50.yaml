description: ResNet-50 v1.5
source: He et al. 2016, arXiv:1512.03385, table 1; v1.5 strides in the 3x3
kind: classifiers
reference: torchvision:resnet50
vars: {width: 64, size: 224, classes: 1000, depths: [3, 4, 6, 3]}
input: [3, size, size]
blocks:
  conv_bn(c, k, stride=1, groups=1): conv(c, k, stride, padding=k//2, groups=groups, bias=false) -> batchnorm
  branch(c, stride): conv_bn(c, 1) -> relu -> conv_bn(c, 3, stride) -> relu -> conv_bn(4*c, 1)
  residual(c, stride):
    - main: branch(c, stride)
    - skip: input -> conv_bn(main.channels, 1, stride) if stride > 1 or input.channels != main.channels
    - add(main, skip) -> relu
  stage(c, n, stride): residual(c, stride if index == 0 else 1, repeat=n)
layers:
  - stem: conv_bn(width, 7, stride=2) -> relu -> maxpool(3, stride=2, padding=1)
  - layer1: stage(width, depths[0], 1)
  - layer2: stage(2*width, depths[1], 2)
  - layer3: stage(4*width, depths[2], 2)
  - layer4: stage(8*width, depths[3], 2)
  - head: global_avgpool -> flatten -> linear(classes)
