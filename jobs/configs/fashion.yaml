# A small convolutional network on Fashion-MNIST, which jobs/quickstart.sh packs. By hand, with the
# data set's four files in this folder (Debian has them in the package dataset-fashion-mnist):
#
#   stint pack train-images-idx3-ubyte.gz --labels train-labels-idx1-ubyte.gz -o data/fashion/train
#   stint pack t10k-images-idx3-ubyte.gz --labels t10k-labels-idx1-ubyte.gz -o data/fashion/test
#   sbatch jobs/train.sbatch jobs/configs/fashion.yaml
#
# 'stint help config' lists every key.
run:        {dir: runs/fashion, seed: 1, device: auto, threads: auto}
data:
  train:    {path: data/fashion/train}
  val:      {path: data/fashion/test}
model:      {name: cnn}
loss:       {name: cross_entropy}
train:      {epochs: 3, batch: 128, micro_batch: auto, precision: auto, exact: true}
optimizer:  {name: sgd, lr: 0.05, momentum: 0.9, nesterov: true, weight_decay: 5e-4}
schedule:   {name: cosine, warmup_steps: 100}
checkpoint: {every_steps: 1000, every_seconds: 600, keep: 2}
