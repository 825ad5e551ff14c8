description: EfficientNet-B6
source: Tan and Le 2019, arXiv:1905.11946
extends: efficientnet_b0
reference: torchvision:efficientnet_b6
vars: {width: 1.8, depth: 2.6, size: 528}
