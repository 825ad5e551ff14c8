description: DeepLabv3 on ResNet-50, without its auxiliary head
source: Chen et al. 2017, arXiv:1706.05587, figure 5
kind: dense prediction
vars: {backbone: resnet50, output_stride: 8, features: 256, size: 520, classes: 21}
input: [3, size, size]
blocks:
  unit(k, rate=1): conv(features, k, padding=same, dilation=rate, bias=false) -> batchnorm -> relu
  aspp(rate):
    - point: unit(1)
    - near: input -> unit(3, rate)
    - middle: input -> unit(3, 2*rate)
    - far: input -> unit(3, 3*rate)
    - image: input -> global_avgpool -> unit(1) -> upsample(size=input.size, mode=bilinear)
    - project: concat(point, near, middle, far, image) -> unit(1) -> dropout
layers:
  - encoder: include(backbone, output_stride=output_stride)
  - aspp: encoder.layer4 -> aspp(96 / output_stride)
  - head: unit(3) -> conv(classes, 1) -> upsample(size=input.size, mode=bilinear)
