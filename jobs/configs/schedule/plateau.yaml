name: plateau
patience: 3
gamma: 0.3
