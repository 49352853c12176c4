name: adamw
lr: 1e-3
weight_decay: 0.05
decay_norms_and_biases: false
clip_norm: 1
