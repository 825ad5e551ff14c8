description: ResNet-101
source: He et al. 2016, arXiv:1512.03385, table 1
extends: resnet50
reference: torchvision:resnet101
vars: {depths: [3, 4, 23, 3]}
