name: step
step_epochs: 30
gamma: 0.1
