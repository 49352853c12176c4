# A ViT in miniature, for pictures of 8x8: part of a config, for accept.sh and the emulated GPU.
model:
  layers:
    - convolution: {kernel: 5, padding: 2, outputs: 4} # or 16 steps would be too few to learn
    - patch_embedding: {patch: 4, outputs: 24}
    - position_embedding: {class_token: true}
    - block:
        repeat: 2
        layers:
          - layer_norm
          - attention: 3 # heads of 8 channels, which cuDNN can fuse
          - add: {with: input, name: attended}
          - layer_norm
          - linear: 32
          - gelu
          - dropout: 0.1
          - linear: 24
          - add: attended
    - class_token
    - layer_norm
    - linear
optimizer: {name: adamw, lr: 0.005, eps: 1.0e-3, weight_decay: 0.05, clip_norm: 1, ema_decay: 0.5}
