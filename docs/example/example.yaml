run: {dir: runs/example}
data:
  train: {source: {board: {samples: 4096}}}
  val: {source: {board: {samples: 512, key: 2}}}
model:
  layers: [linear: 64, prelu, linear: 64, prelu: {slope: 0.1}, linear]
train: {epochs: 5, batch: 64}
optimizer: {name: adam, lr: 0.01}
