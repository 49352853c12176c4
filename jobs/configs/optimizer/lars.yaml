# For batches of thousands, with a warm-up. Raise lr with the batch.
name: lars
lr: 5
momentum: 0.9
weight_decay: 1e-4
decay_norms_and_biases: false
