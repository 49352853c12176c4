name: cosine
warmup_steps: 100
