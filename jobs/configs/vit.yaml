# A small vision transformer, from random weights, on pictures of about 32 pixels. As it stands, it
# trains on the Fashion-MNIST that jobs/quickstart.sh packs. For arrays of your own:
#
#   stint pack train.npy --labels train-labels.npy -o data/mine/train
#   stint pack val.npy --labels val-labels.npy -o data/mine/val --classes-from data/mine/train
#   sbatch --nodes=1 --gpus-per-node=1 jobs/train.sbatch jobs/configs/vit.yaml train.precision=bf16 \
#       data.train.path=data/mine/train data.val.path=data/mine/val
defaults:
  - model: vit_mini
  - augment: small
  - optimizer: adamw
  - schedule: cosine

data:
  train:   {path: data/fashion/train}
  val:     {path: data/fashion/test}
augment:   {erase: 0.25, mixup: 0.2}
loss:      {label_smoothing: 0.1}
train:     {epochs: 50, batch: 256, micro_batch: 64}
optimizer: {ema_decay: 0.999}
schedule:  {warmup_steps: 1000}
