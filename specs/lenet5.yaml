description: LeNet-5 as it is taught today, with C3 fully connected and plain pooling
source: LeCun et al. 1998, Gradient-based learning applied to document recognition, figure 2
kind: classifiers
vars: {size: 32, classes: 10}
input: [1, size, size]
layers:
  - c1: conv(6, 5x5) -> tanh
  - s2: avgpool(2)
  - c3: conv(16, 5x5) -> tanh
  - s4: avgpool(2)
  - c5: flatten -> linear(120) -> tanh
  - f6: linear(84) -> tanh
  - output: linear(classes)
