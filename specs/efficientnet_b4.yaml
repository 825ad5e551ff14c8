description: EfficientNet-B4
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b4
vars: {width: 1.4, depth: 1.8, size: 380}
