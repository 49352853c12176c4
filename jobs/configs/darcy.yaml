# Learns the pressure field of Darcy flow from the permeability, out of one HDF5 file, in place.
#
#   sbatch --nodes=1 jobs/train.sbatch jobs/configs/darcy.yaml
data:
  train: {path: darcy.h5, input: /train/x, target: /train/y, axes: NHW}
  val:   {path: darcy.h5, input: /test/x, target: /test/y}
model:     {name: unet, widths: [16, 32, 64]}
loss:      {name: mse}
train:     {epochs: 15, batch: 32}
optimizer: {name: adamw, lr: 3e-3}
schedule:  {name: cosine}
