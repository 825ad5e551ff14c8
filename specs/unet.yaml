description: U-Net with four levels, padded so that it keeps its size
source: Ronneberger et al. 2015, arXiv:1505.04597, figure 1
kind: dense prediction
vars: {width: 64, size: 256, channels: 3, classes: 2}
input: [channels, size, size]
blocks:
  unit(c): conv(c, 3, padding=1) -> relu
  down(c): maxpool(2) -> unit(c, repeat=2)
  up(skip):
    - grown: conv_transpose(skip.channels, 2, stride=2)
    - concat(skip, grown) -> unit(skip.channels, repeat=2)
layers:
  - level1: unit(width, repeat=2)
  - level2: down(2*width)
  - level3: down(4*width)
  - level4: down(8*width)
  - bottom: down(16*width)
  - up4: up(level4)
  - up3: up(level3)
  - up2: up(level2)
  - up1: up(level1)
  - head: conv(classes, 1)
