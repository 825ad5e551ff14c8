description: DenseNet-121
source: Huang et al. 2017, arXiv:1608.06993, table 1
kind: classifiers
reference: torchvision:densenet121
vars: {growth: 32, size: 224, classes: 1000, depths: [6, 12, 24, 16]}
input: [3, size, size]
blocks:
  bn_conv(c, k): batchnorm -> relu -> conv(c, k, padding=k//2, bias=false)
  dense:
    - new: bn_conv(4*growth, 1) -> bn_conv(growth, 3)
    - concat(input, new)
  transition: bn_conv(input.channels // 2, 1) -> avgpool(2)
layers:
  - stem: conv(2*growth, 7, stride=2, padding=3, bias=false) -> batchnorm -> relu -> maxpool(3, stride=2, padding=1)
  - block1: dense(repeat=depths[0])
  - transition1: transition
  - block2: dense(repeat=depths[1])
  - transition2: transition
  - block3: dense(repeat=depths[2])
  - transition3: transition
  - block4: dense(repeat=depths[3])
  - head: batchnorm -> relu -> global_avgpool -> flatten -> linear(classes)
