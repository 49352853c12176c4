# Fine-tunes an ImageNet ResNet-18 on a few hundred photographs, with a folder for each class.
#
#   stint pack photos/train -o data/photos/train
#   stint pack photos/val -o data/photos/val --classes-from data/photos/train
#   hf download timm/resnet18.a1_in1k model.safetensors config.json --local-dir weights/resnet18
#   sbatch --nodes=1 jobs/train.sbatch jobs/configs/finetune.yaml
defaults:
  - model: resnet18
  - augment: photos
  - optimizer: sgd
  - schedule: cosine

data:
  train:   {path: data/photos/train}
  val:     {path: data/photos/val}
  mean:    [0.485, 0.456, 0.406]  # ImageNet's, which the weights expect
  std:     [0.229, 0.224, 0.225]
model:     {weights: weights/resnet18/model.safetensors}
augment:   {scale: [0.35, 1], interpolation: bicubic}
train:     {epochs: 8, batch: 16, micro_batch: 8}
optimizer: {lr: 0.01}
schedule:  {warmup_steps: 5}
