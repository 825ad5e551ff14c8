description: ResNet-34
source: He et al. 2016, arXiv:1512.03385, table 1
extends: resnet18
reference: torchvision:resnet34
vars: {depths: [3, 4, 6, 3]}
