description: Inception 3a, with a 1x1 reduction before each costly branch
source: Szegedy et al. 2015, arXiv:1409.4842, figure 2b
vars: {size: 28, reduce3: 96, reduce5: 16}
input: [192, size, size]
blocks:
  unit(c, k): conv(c, k, padding=k//2) -> relu
layers:
  - branch1x1: input -> unit(64, 1x1)
  - branch3x3: input -> unit(reduce3, 1x1) -> unit(128, 3x3)
  - branch5x5: input -> unit(reduce5, 1x1) -> unit(32, 5x5)
  - pool: input -> maxpool(3, stride=1, padding=1) -> unit(32, 1x1)
  - concat(branch1x1, branch3x3, branch5x5, pool)
