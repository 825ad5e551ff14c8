description: Two 3x3 convolutions, which see 5x5
source: Simonyan and Zisserman 2015, arXiv:1409.1556, section 2.3
kind: lessons
vars: {C: 64, size: 56}
input: [C, size, size]
layers:
  - conv1: conv(C, 3x3, padding=1, bias=false) -> relu
  - conv2: conv(C, 3x3, padding=1, bias=false) -> relu
