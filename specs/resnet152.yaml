description: ResNet-152
source: He et al. 2016, arXiv:1512.03385, table 1
extends: resnet50
reference: torchvision:resnet152
vars: {depths: [3, 8, 36, 3]}
