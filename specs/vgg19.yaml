description: VGG-19
source: Simonyan and Zisserman 2015, arXiv:1409.1556, table 1
extends: vgg16
reference: torchvision:vgg19
vars: {depths: [2, 2, 4, 4, 4]}
