# A small GPT that learns a text character by character, in a few minutes on a CPU. For the 1.1 MB of
# "tiny Shakespeare", or any text of your own:
#
#   stint pack shakespeare.txt -o data/shakespeare --tokens characters
#   stint train jobs/configs/shakespeare.yaml
#   stint predict runs/shakespeare --prompt "ROMEO:" --temperature 0.8
data:
  train:   {path: data/shakespeare}
  context: 64
  split:   {val: 0.1}
model:     {name: gpt, depth: 4, heads: 4, width: 128}
train:     {steps: 2000, batch: 12}
optimizer:
  name: adamw
  lr: 0.001
  betas: [0.9, 0.99]
  weight_decay: 0.1
  decay_norms_and_biases: false
  clip_norm: 1
schedule:  {name: cosine, warmup_steps: 100, final_lr: 0.0001}
