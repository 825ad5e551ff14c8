description: Inception v3, without its auxiliary head
source: Szegedy et al. 2016, arXiv:1512.00567, figures 5 to 10
kind: classifiers
reference: torchvision:inception_v3
vars: {size: 299, classes: 1000}
input: [3, size, size]
blocks:
  unit(c, k, stride=1, padding=k//2): conv(c, k, stride, padding, bias=false) -> batchnorm -> relu
  reduce(c): unit(c, 1)
  filter(c, k): unit(c, k)
  projection(c): unit(c, 1)
  down(c): unit(c, 3, stride=2, padding=0)
  pooled(c): avgpool(3, stride=1, padding=1) -> projection(c)
  fork(c):
    - across: input -> unit(c, 1x3)
    - along: input -> unit(c, 3x1)
    - concat(across, along)
  mixed_a(project):
    - b1: input -> unit(64, 1)
    - b5: input -> reduce(48) -> filter(64, 5)
    - b3x2: input -> reduce(64) -> filter(96, 3) -> filter(96, 3)
    - pool: input -> pooled(project)
    - concat(b1, b5, b3x2, pool)
  reduce_a:
    - b3: input -> down(384)
    - b3x2: input -> reduce(64) -> filter(96, 3) -> down(96)
    - pool: input -> maxpool(3, stride=2)
    - concat(b3, b3x2, pool)
  mixed_b(c):
    - b1: input -> unit(192, 1)
    - b7: input -> reduce(c) -> filter(c, 1x7) -> filter(192, 7x1)
    - b7x2: input -> reduce(c) -> filter(c, 7x1) -> filter(c, 1x7) -> filter(c, 7x1) -> filter(192, 1x7)
    - pool: input -> pooled(192)
    - concat(b1, b7, b7x2, pool)
  reduce_b:
    - b3: input -> reduce(192) -> down(320)
    - b7: input -> reduce(192) -> filter(192, 1x7) -> filter(192, 7x1) -> down(192)
    - pool: input -> maxpool(3, stride=2)
    - concat(b3, b7, pool)
  mixed_c:
    - b1: input -> unit(320, 1)
    - b3: input -> reduce(384) -> fork(384)
    - b3x2: input -> reduce(448) -> filter(384, 3) -> fork(384)
    - pool: input -> pooled(192)
    - concat(b1, b3, b3x2, pool)
layers:
  - stem1: down(32) -> unit(32, 3, padding=0) -> unit(64, 3) -> maxpool(3, stride=2)
  - stem2: unit(80, 1) -> unit(192, 3, padding=0) -> maxpool(3, stride=2)
  - mixed5: mixed_a([32, 64, 64][index], repeat=3)
  - reduce6: reduce_a
  - mixed6: mixed_b([128, 160, 160, 192][index], repeat=4)
  - reduce7: reduce_b
  - mixed7: mixed_c(repeat=2)
  - head: global_avgpool -> dropout -> flatten -> linear(classes)
