description: EfficientNet-B5
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b5
vars: {width: 1.6, depth: 2.2, size: 456}
