description: EfficientNet-B2
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b2
vars: {width: 1.1, depth: 1.2, size: 288}
