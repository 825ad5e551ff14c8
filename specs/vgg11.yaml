description: VGG-11
source: Simonyan and Zisserman 2015, arXiv:1409.1556, table 1
extends: vgg16
reference: torchvision:vgg11
vars: {depths: [1, 1, 2, 2, 2]}
