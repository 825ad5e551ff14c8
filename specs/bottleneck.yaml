description: Inception 3a, with a 1x1 reduction before each costly branch
source: Szegedy et al. 2015, arXiv:1409.4842, figure 2b
kind: lessons
vars: {size: 28, reduce3: 96, reduce5: 16}
input: [192, size, size]
blocks:
  unit(c, k): conv(c, k, padding=k//2) -> relu
  reduce(c): unit(c, 1x1)
  filter(c, k): unit(c, k)
  projection(c): unit(c, 1x1)
layers:
  - branch1x1: input -> unit(64, 1x1)
  - branch3x3: input -> reduce(reduce3) -> filter(128, 3x3)
  - branch5x5: input -> reduce(reduce5) -> filter(32, 5x5)
  - pool: input -> maxpool(3, stride=1, padding=1) -> projection(32)
  - concat(branch1x1, branch3x3, branch5x5, pool)
