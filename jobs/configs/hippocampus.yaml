# Segments MRI volumes with a small 3-D U-Net: the Medical Segmentation Decathlon's hippocampus task.
#
#   stint pack hippocampus/images --masks hippocampus/labels -o data/hippocampus
#   sbatch --nodes=1 jobs/train.sbatch jobs/configs/hippocampus.yaml
data:
  train: {path: data/hippocampus}
  split: {val: 0.2}
  standardize_by: sample
augment:   {patch: [32, 32, 32]}
model:     {name: unet, widths: [8, 16, 32]}
loss:      {name: dice_cross_entropy}
train:     {steps: 300, batch: 2}
optimizer: {name: adamw, lr: 3e-3}
schedule:  {name: cosine}
eval:      {every_steps: 100}
