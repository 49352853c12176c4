name: multi_step
warmup_epochs: 5
milestones: [30, 60, 80]
gamma: 0.1
