"""Configs, some with overrides."""

from pathlib import Path

least = "data: {train: {path: a}}\nmodel: {name: cnn}\n"
whole = """\
run: {dir: "runs/a b", seed: 1, device: auto, threads: auto}
data:
  train: &set {path: data/train, input: /x, shape: [16, 16]}
  val: {<<: *set, path: 'data/test'}
model: {name: mlp}
augment: {size: 32, crop: random_resized, scale: [0.5, 1], flip: 0.5}
train: {epochs: 3, batch: 128, micro_batch: 16, exact: true}
optimizer: {name: sgd, lr: 0.05, momentum: 0.9, nesterov: yes, weight_decay: 5e-4}
schedule: {name: cosine, warmup_steps: 100}
checkpoint: {every_steps: 1_000, every_seconds: 600, keep: 2}
"""
layers = """\
data: {train: {path: a}}
model:
  freeze: [stem, "*.bias"]
  layers:
    - convolution: {name: stem, outputs: 4, kernel: [3, 1], padding: 1, dilation: 1, groups: 1}
    - block: {repeat: 2, layers: &body [batch_norm, add: input, concatenate: [input, previous]]}
    - block: *body
    - max_pool: 2
    - average_pool: {kernel: 1, from: previous}
    - patch_embedding: {patch: 1, outputs: 8, init: normal}
    - position_embedding: {class_token: true}
    - block: [layer_norm, attention: 2, dropout: 0.1, add: input, gelu]
    - class_token
    - linear
"""
tasks = """\
model: {name: cnn}
data: {split: {folds: 5, fold: 0}, test_sets: {all: {path: t}}}
tasks:
  a: &task {weight: 2, data: {train: {path: a}, val_sets: {hard: {path: h, shape: [4, 4]}}}}
  b: {<<: *task, loss: {name: huber, delta: 2}, augment.flip: true}
"""
seeds = [
    tasks,
    tasks + "\0tasks.a=null\0+tasks.c.weight=1\0tasks.c.data.train.path=c\0data.test_sets=null",
    tasks + "\0tasks.b.data.val_sets.hard=null\0tasks.b.loss=x\0tasks={d: {data.train.path: d}}",
    layers,
    least + "\0model.name=null\0model.layers=[global_pool, flatten, linear: 3, silu, linear]",
    least,
    least + "vars: {w: 8, l: [1, '${.w}'], s: {lr: 1}}\noptimizer: ${vars.s}\n"
    "run.dir: r${vars.l[1]}\n"
    "eval.set: ${oc.env:NO_SUCH,'${..run.dir}'}"
    "\0vars.w=${run.seed}\0~loss\0data.test=${data.train}",
    "defaults: [optional /a@_here_: [b], override c: null, optional d/e@f.g, _self_]\n" + least,
    whole,
    "defaults:\n  - optimizer: sgd\n  - _self_\n" + least,
    least + "\0optimizer.lr=1e-3\0+run.seed=2\0data.cache=1GB\0run.dir=null",
    least + "\0optimizer={lr: 0.1}\0run.dir='a: b'\0data.train.shape=[4,4]\0optimizer=sgd",
]
for index, seed in enumerate(seeds):
    Path(str(index)).write_text(seed)
