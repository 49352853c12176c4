# A ResNet in miniature, for pictures of 8x8: part of a config, for accept.sh and the emulated GPU.
model:
  layers:
    - convolution: {kernel: 3, padding: 1, outputs: 8, bias: false}
    - batch_norm
    - relu
    - max_pool: {kernel: 3, stride: 2, padding: 1}
    - block:
        repeat: 2
        layers:
          - convolution: {kernel: 3, padding: 1, groups: 2, bias: false}
          - batch_norm
          - add: input
          - relu
    - block:
        layers:
          - convolution: {kernel: 1}
          - silu
          - concatenate: [input, previous]
    - average_pool: 2
    - convolution: {kernel: 3, padding: 1, outputs: 24, bias: false}
    - batch_norm
    - relu
    - global_pool
    - dropout: 0.1
    - linear
optimizer: {name: adamw, lr: 0.02, eps: 1.0e-3, weight_decay: 0.05, clip_norm: 1, ema_decay: 0.5}
