# A small convolutional network on Fashion-MNIST. jobs/quickstart.sh packs the data.
# 'stint help config' lists every key.
run:        {dir: runs/fashion, seed: 1, device: auto, threads: auto}
data:
  train:    {path: data/fashion/train}
  val:      {path: data/fashion/test}
model:      {name: cnn}
loss:       {name: cross_entropy}
train:      {epochs: 3, batch: 128, micro_batch: 16, precision: fp32, exact: true}
optimizer:  {name: sgd, lr: 0.05, momentum: 0.9, nesterov: true, weight_decay: 5e-4}
schedule:   {name: cosine, warmup_steps: 100}
checkpoint: {every_steps: 1000, every_seconds: 600, keep: 2}
