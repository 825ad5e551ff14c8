description: One 5x5 convolution
source: Simonyan and Zisserman 2015, arXiv:1409.1556, section 2.3
kind: lessons
vars: {C: 64, size: 56}
input: [C, size, size]
layers:
  - conv: conv(C, 5x5, padding=2, bias=false) -> relu
