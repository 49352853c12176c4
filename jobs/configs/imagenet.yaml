# ResNet-50 on ImageNet in 90 epochs, after Goyal et al., "Accurate, Large Minibatch SGD" (2017).
# Its 32 slots suit 1, 2, 4, 8, 16 or 32 GPUs. Both folders need a folder for each class.
#
#   stint pack imagenet/train -o data/imagenet/train
#   stint pack imagenet/val -o data/imagenet/val --classes-from data/imagenet/train
#   sbatch --nodes=4 --gpus-per-node=4 --cpus-per-gpu=12 jobs/train.sbatch jobs/configs/imagenet.yaml
defaults:
  - model: resnet50
  - augment: photos
  - optimizer: sgd
  - schedule: multi_step

run:       {device: cuda}
data:
  train:   {path: data/imagenet/train}
  val:     {path: data/imagenet/val}
  mean:    [0.485, 0.456, 0.406]
  std:     [0.229, 0.224, 0.225]
train:     {epochs: 90, batch: 2048, micro_batch: 64, precision: bf16, autotune: true}
optimizer:
  lr: 0.8  # 0.1 for each 256 samples of the batch
  weight_decay: 1e-4
  decay_norms_and_biases: false
