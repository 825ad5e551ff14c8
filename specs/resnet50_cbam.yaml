description: ResNet-50 with a CBAM in each block
source: Woo et al. 2018, arXiv:1807.06521, figures 2 and 3
extends: resnet50
vars: {reduction: 16}
blocks:
  mlp: conv(input.channels // reduction, 1, bias=false) -> relu -> conv(input.channels, 1, bias=false)
  channel_gate:
    - average: global_avgpool -> mlp(share=self.mlp)
    - peak: input -> global_maxpool -> mlp(share=self.mlp)
    - gate: add(average, peak) -> sigmoid
    - mul(input, gate)
  spatial_gate:
    - average: mean(axis=1)
    - peak: input -> max(axis=1)
    - gate: concat(average, peak) -> conv(1, 7, padding=3, bias=false) -> sigmoid
    - mul(input, gate)
  branch(c, stride):
    - conv_bn(c, 1) -> relu -> conv_bn(c, 3, stride) -> relu -> conv_bn(4*c, 1)
    - channel_gate -> spatial_gate
