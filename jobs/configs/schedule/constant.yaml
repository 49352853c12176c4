name: constant
warmup_steps: 100
