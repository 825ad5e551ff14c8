description: VGG-13
source: Simonyan and Zisserman 2015, arXiv:1409.1556, table 1
extends: vgg16
reference: torchvision:vgg13
vars: {depths: [2, 2, 2, 2, 2]}
