description: A temporal convolutional network, causal and dilated
source: Bai et al. 2018, arXiv:1803.01271, figure 1, without weight norm
kind: sequences
vars: {width: 64, kernel: 3, levels: 4, length: 256, channels: 1}
input: [channels, length]
blocks:
  causal(dilation): pad((kernel - 1) * dilation, 0) -> conv(width, kernel, dilation=dilation) -> relu -> dropout(0.2)
  level(dilation, first):
    - main: causal(dilation, repeat=2)
    - skip: input -> conv(width, 1) if first
    - add(main, skip) -> relu
layers:
  - stack: level(2^index, first=index == 0, repeat=levels)
