description: ResNet-18
source: He et al. 2016, arXiv:1512.03385, table 1
extends: resnet50
reference: torchvision:resnet18
vars: {depths: [2, 2, 2, 2]}
blocks:
  branch(c, stride): conv_bn(c, 3, stride) -> relu -> conv_bn(c, 3)
