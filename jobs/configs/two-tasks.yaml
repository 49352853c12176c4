# Fashion-MNIST and the USPS digits, as two tasks over the trunk of fashion.yaml's network.
# jobs/quickstart.sh packs the first. The second is one HDF5 file, with /train and /test groups that
# each hold `data` (rows of 16 x 16 floats) and `target`.
#
#   sbatch --nodes=1 jobs/train.sbatch jobs/configs/two-tasks.yaml
tasks:
  fashion:
    data:
      train: {path: data/fashion/train}
      val:   {path: data/fashion/test}
  usps:
    data:
      train: {path: data/usps.h5, input: /train/data, target: /train/target, shape: [16, 16]}
      val:   {path: data/usps.h5, input: /test/data, target: /test/target}
    augment: {size: 28}
model:     {name: cnn}
train:     {epochs: 3, batch: 128, task_order: in_turn, epoch_ends: longest}
optimizer: {name: sgd, lr: 0.05, momentum: 0.9, nesterov: true, weight_decay: 5e-4}
schedule:  {name: cosine, warmup_steps: 100}
