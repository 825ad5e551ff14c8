description: DS-CNN, the keyword spotter of MLPerf Tiny
source: Zhang et al. 2017, arXiv:1711.07128, figure 4; Banbury et al. 2021, arXiv:2106.07597
kind: microcontrollers
vars: {width: 64, depth: 4, frames: 49, bands: 10, classes: 12}
input: [1, frames, bands]
blocks:
  unit(k, stride=1, groups=1): conv(width, k, stride, padding=same, groups=groups) -> batchnorm -> relu
  separable:
    - spatial: unit(3, groups=depthwise)
    - pointwise: unit(1)
layers:
  - stem: unit(10x4, stride=2) -> dropout(0.2)
  - body: separable(repeat=depth)
  - head: dropout(0.4) -> global_avgpool -> flatten -> linear(classes)
