description: 3D U-Net, padded so that it keeps its size
source: Çiçek et al. 2016, arXiv:1606.06650, figure 2
kind: dense prediction
vars: {width: 32, size: 64, channels: 3, classes: 3}
input: [channels, size, size, size]
blocks:
  unit(c): conv(c, 3, padding=1) -> batchnorm -> relu
  pair(c): unit(c) -> unit(2*c)
  up(skip):
    - grown: conv_transpose(input.channels, 2, stride=2)
    - concat(skip, grown) -> unit(skip.channels, repeat=2)
layers:
  - level1: pair(width)
  - level2: maxpool(2) -> pair(2*width)
  - level3: maxpool(2) -> pair(4*width)
  - bottom: maxpool(2) -> pair(8*width)
  - up3: up(level3)
  - up2: up(level2)
  - up1: up(level1)
  - head: conv(classes, 1)
