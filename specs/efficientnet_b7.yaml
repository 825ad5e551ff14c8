description: EfficientNet-B7
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b7
vars: {width: 2.0, depth: 3.1, size: 600}
