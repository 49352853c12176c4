# Predicts one column of a table from the others. Inputs and targets are standardised as they load.
#
#   stint pack train.csv -o data/table/train --target price --target-kind real
#   stint pack val.csv -o data/table/val --target price --target-kind real
#   sbatch --nodes=1 jobs/train.sbatch jobs/configs/regression.yaml
defaults:
  - model: mlp
  - optimizer: adamw
  - schedule: plateau

data:
  train: {path: data/table/train}
  val:   {path: data/table/val}
loss:    {name: mse}
train:   {epochs: 100, batch: 64}
