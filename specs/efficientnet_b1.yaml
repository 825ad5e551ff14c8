description: EfficientNet-B1
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b1
vars: {width: 1.0, depth: 1.1, size: 240}
