# For batches of thousands, with a warm-up.
name: lamb
lr: 5e-3
weight_decay: 0.02
decay_norms_and_biases: false
