description: YOLOv8n, with the raw outputs of its heads
source: Jocher et al. 2023, ultralytics/cfg/models/v8/yolov8.yaml
kind: dense prediction
vars: {width: 16, depth: 1, top: 16*width, size: 640, classes: 80}  # width=32 is YOLOv8s
input: [3, size, size]
blocks:
  unit(c, k, stride=1): conv(c, k, stride, padding=k//2, bias=false) -> batchnorm -> silu
  bottleneck(shortcut):
    - main: unit(input.channels, 3, repeat=2)
    - out: add(input, main) if shortcut
  c2f(c, n, shortcut=false):
    - both: unit(c, 1)
    - chain: slice(c/2) -> bottleneck(shortcut, repeat=n)
    - concat(both, chain.out) -> unit(c, 1)
  pool:
    - out: maxpool(5, stride=1, padding=2)
  sppf:
    - narrow: unit(input.channels / 2, 1)
    - pools: pool(repeat=3)
    - concat(narrow, pools.out) -> unit(input.channels, 1)
  up(skip):
    - grown: upsample(size=skip.size)
    - concat(grown, skip) -> c2f(skip.channels, depth)
  down(skip):
    - shrunk: unit(input.channels, 3, stride=2)
    - concat(shrunk, skip) -> c2f(skip.channels, depth)
  detect:
    - box: unit(max(64, width), 3, repeat=2) -> conv(64, 1)
    - scores: input -> unit(max(4*width, min(classes, 100)), 3, repeat=2) -> conv(classes, 1)
    - concat(box, scores)
layers:
  - p1: unit(width, 3, stride=2)
  - p2: unit(2*width, 3, stride=2) -> c2f(2*width, depth, shortcut=true)
  - p3: unit(4*width, 3, stride=2) -> c2f(4*width, 2*depth, shortcut=true)
  - p4: unit(8*width, 3, stride=2) -> c2f(8*width, 2*depth, shortcut=true)
  - p5: unit(top, 3, stride=2) -> c2f(top, depth, shortcut=true) -> sppf
  - up4: up(p4)
  - neck3: up(p3)
  - neck4: down(up4)
  - neck5: down(p5)
  - head3: neck3 -> detect
  - head4: neck4 -> detect
  - head5: neck5 -> detect
outputs: [head3, head4, head5]
