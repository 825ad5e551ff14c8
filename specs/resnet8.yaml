description: ResNet-8, the image classifier of MLPerf Tiny
source: Banbury et al. 2021, arXiv:2106.07597
kind: microcontrollers
vars: {width: 16, size: 32, classes: 10}
input: [3, size, size]
blocks:
  conv_bn(c, stride=1): conv(c, 3, stride, padding=same) -> batchnorm
  residual(c, stride):
    - main: conv_bn(c, stride) -> relu -> conv_bn(c)
    - skip: input -> conv(c, 1, stride) if stride > 1
    - add(main, skip) -> relu
layers:
  - stem: conv_bn(width) -> relu
  - stack1: residual(width, 1)
  - stack2: residual(2*width, 2)
  - stack3: residual(4*width, 2)
  - head: global_avgpool -> flatten -> linear(classes)
