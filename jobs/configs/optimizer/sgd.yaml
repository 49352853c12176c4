name: sgd
lr: 0.05
momentum: 0.9
nesterov: true
weight_decay: 5e-4
