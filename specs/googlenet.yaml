description: GoogLeNet, without its auxiliary heads
source: Szegedy et al. 2015, arXiv:1409.4842, table 1
kind: classifiers
vars: {size: 224, classes: 1000}
input: [3, size, size]
blocks:
  unit(c, k, stride=1): conv(c, k, stride=stride, padding=k//2) -> relu
  reduce(c): unit(c, 1x1)
  filter(c, k): unit(c, k)
  projection(c): unit(c, 1x1)
  halve: maxpool(3, stride=2, ceil_mode=true)
  inception(n1x1, reduce3, n3x3, reduce5, n5x5, project):
    - branch1x1: input -> unit(n1x1, 1x1)
    - branch3x3: input -> reduce(reduce3) -> filter(n3x3, 3x3)
    - branch5x5: input -> reduce(reduce5) -> filter(n5x5, 5x5)
    - pool: input -> maxpool(3, stride=1, padding=1) -> projection(project)
    - concat(branch1x1, branch3x3, branch5x5, pool)
layers:
  - conv1: unit(64, 7x7, stride=2)
  - pool1: halve -> lrn
  - conv2: reduce(64) -> filter(192, 3x3) -> lrn
  - pool2: halve
  - inception_3a: inception(64, 96, 128, 16, 32, 32)
  - inception_3b: inception(128, 128, 192, 32, 96, 64)
  - pool3: halve
  - inception_4a: inception(192, 96, 208, 16, 48, 64)
  - inception_4b: inception(160, 112, 224, 24, 64, 64)
  - inception_4c: inception(128, 128, 256, 24, 64, 64)
  - inception_4d: inception(112, 144, 288, 32, 64, 64)
  - inception_4e: inception(256, 160, 320, 32, 128, 128)
  - pool4: halve
  - inception_5a: inception(256, 160, 320, 32, 128, 128)
  - inception_5b: inception(384, 192, 384, 48, 128, 128)
  - pool5: global_avgpool -> flatten -> dropout(0.4)
  - linear: linear(classes)
