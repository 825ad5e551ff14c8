description: A feature pyramid on ResNet-18, with one head shared by its four levels
source: Lin et al. 2017, arXiv:1612.03144, sections 3 and 4.1
kind: dense prediction
extends: resnet18
vars: {size: 256, features: 256, classes: 80}
blocks:
  top_down(coarser):
    - lateral: conv(features, 1)
    - up: coarser -> upsample(size=lateral.size)
    - add(lateral, up)
  smooth: conv(features, 3, padding=1)
  head: conv(features, 3, padding=1) -> relu -> conv(classes, 1)
layers:
  - stem: conv_bn(width, 7, stride=2) -> relu -> maxpool(3, stride=2, padding=1)
  - layer1: stage(width, depths[0], 1)
  - layer2: stage(2*width, depths[1], 2)
  - layer3: stage(4*width, depths[2], 2)
  - layer4: stage(8*width, depths[3], 2)
  - merge5: conv(features, 1)
  - merge4: layer3 -> top_down(merge5)
  - merge3: layer2 -> top_down(merge4)
  - merge2: layer1 -> top_down(merge3)
  - p2: merge2 -> smooth
  - p3: merge3 -> smooth
  - p4: merge4 -> smooth
  - p5: merge5 -> smooth
  - head2: p2 -> head(share=head)
  - head3: p3 -> head(share=head)
  - head4: p4 -> head(share=head)
  - head5: p5 -> head(share=head)
outputs: [head2, head3, head4, head5]
