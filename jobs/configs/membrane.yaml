# Finds cell membranes in electron micrographs, from PNG pictures with masks of 0 and 255.
#
#   stint pack membrane/image --masks membrane/label -o data/membrane
#   sbatch --nodes=1 jobs/train.sbatch jobs/configs/membrane.yaml
data:
  train: {path: data/membrane}
  split: {val: 0.2}
augment:   {patch: 128, flip: true, rotate90: true, brightness: 0.1, contrast: 0.2}
model:     {name: unet, widths: [8, 16, 32]}
loss:      {name: dice_cross_entropy}
train:     {epochs: 10, batch: 4}
optimizer: {name: adamw, lr: 3e-3}
schedule:  {name: cosine}
