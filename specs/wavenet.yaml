description: WaveNet on a second of one-hot samples; the paper gives no widths
source: van den Oord et al. 2016, arXiv:1609.03499, figures 3 and 4
kind: sequences
vars: {width: 64, skips: 256, levels: 10, stacks: 3, length: 16000, classes: 256}
input: [classes, length]
blocks:
  causal(dilation): pad(dilation, 0) -> conv(width, 2, dilation=dilation)
  layer(dilation):
    - filter: causal(dilation) -> tanh
    - gate: input -> causal(dilation) -> sigmoid
    - gated: mul(filter, gate)
    - skip: conv(skips, 1)
    - residual: gated -> conv(width, 1)
    - add(input, residual)
layers:
  - stem: causal(1)
  - stack: layer(2^(index % levels), repeat=stacks*levels)
  - head: add(stack.skip) -> relu -> conv(skips, 1) -> relu -> conv(classes, 1)
