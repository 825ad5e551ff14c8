description: Inception 3a with no reductions
source: Szegedy et al. 2015, arXiv:1409.4842, figure 2a
kind: lessons
vars: {size: 28, project: true}  # project=false passes all 192 pooled channels on, as the figure does
input: [192, size, size]
blocks:
  unit(c, k): conv(c, k, padding=k//2) -> relu
  projection: unit(32, 1x1) if project
layers:
  - branch1x1: input -> unit(64, 1x1)
  - branch3x3: input -> unit(128, 3x3)
  - branch5x5: input -> unit(32, 5x5)
  - pool: input -> maxpool(3, stride=1, padding=1) -> projection
  - concat(branch1x1, branch3x3, branch5x5, pool)
