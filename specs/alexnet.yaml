description: AlexNet, in the one-tower form that torchvision has
source: Krizhevsky 2014, arXiv:1404.5997
kind: classifiers
reference: torchvision:alexnet
vars: {size: 224, classes: 1000}
input: [3, size, size]
layers:
  - conv1: conv(64, 11x11, stride=4, padding=2) -> relu
  - pool1: maxpool(3, stride=2)
  - conv2: conv(192, 5x5, padding=2) -> relu
  - pool2: maxpool(3, stride=2)
  - conv3: conv(384, 3x3, padding=1) -> relu
  - conv4: conv(256, 3x3, padding=1) -> relu
  - conv5: conv(256, 3x3, padding=1) -> relu
  - pool5: maxpool(3, stride=2) -> flatten
  - fc6: dropout -> linear(4096) -> relu
  - fc7: dropout -> linear(4096) -> relu
  - fc8: linear(classes)
