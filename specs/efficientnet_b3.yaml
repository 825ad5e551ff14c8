description: EfficientNet-B3
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b3
vars: {width: 1.2, depth: 1.4, size: 300}
