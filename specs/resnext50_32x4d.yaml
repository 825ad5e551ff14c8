description: ResNeXt-50 (32x4d)
source: Xie et al. 2017, arXiv:1611.05431, table 1
extends: resnet50
reference: torchvision:resnext50_32x4d
vars: {groups: 32}
blocks:
  branch(c, stride): conv_bn(2*c, 1) -> relu -> conv_bn(2*c, 3, stride, groups) -> relu -> conv_bn(4*c, 1)
