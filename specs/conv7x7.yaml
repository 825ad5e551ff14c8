description: One 7x7 convolution
source: Simonyan and Zisserman 2015, arXiv:1409.1556, section 2.3
kind: lessons
vars: {C: 64, size: 56}
input: [C, size, size]
layers:
  - conv: conv(C, 7x7, padding=3, bias=false) -> relu
