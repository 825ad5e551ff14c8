description: VGG-16
source: Simonyan and Zisserman 2015, arXiv:1409.1556, table 1
kind: classifiers
reference: torchvision:vgg16
vars: {size: 224, width: 64, classes: 1000, depths: [2, 2, 3, 3, 3]}
input: [3, size, size]
blocks:
  unit(c): conv(c, 3x3, padding=1) -> relu
  stage(c, n): unit(c, repeat=n) -> maxpool(2)
layers:
  - stage1: stage(width, depths[0])
  - stage2: stage(2*width, depths[1])
  - stage3: stage(4*width, depths[2])
  - stage4: stage(8*width, depths[3])
  - stage5: stage(8*width, depths[4])
  - fc6: flatten -> linear(4096) -> relu -> dropout
  - fc7: linear(4096) -> relu -> dropout
  - fc8: linear(classes)
