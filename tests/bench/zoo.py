"""Holds one training step of torchvision's and timm's classifiers in stint against PyTorch in fp64.

    tests/bench/zoo.py results.jsonl                    # all that the file does not have yet
    tests/bench/zoo.py results.jsonl 'timm/*vit*'       # those that match
    tests/bench/zoo.py results.jsonl --table            # a row for each model

docs/zoo.md sums the results up. STINT_BUILD names the build folder.

Each model has its full width and depth, 10 classes and random weights. It gets a batch of 4 small
random images, and a mean squared error as its loss. The script saves it, runs one step of
`stint train` and then `stint predict`, and compares the loss, every gradient, every buffer after
the step, and the outputs in evaluation. It changes the model first:

- Dropout, stochastic depth and VOLO's token mixing are off, as stint draws other random numbers.
- Parameters that start as one constant get random values. A last batch norm, a layer scale or a
  head that is 0 would hide the gradients before it.
- The biases of batch norms (in ConvMixer, of convolutions) are between 0.25 and 1. With half of
  its ReLUs off, a deep network at random weights magnifies rounding errors until PyTorch's own
  fp32 gradients are far from its fp64 ones.
- The running statistics are fitted to a batch, so that outputs in evaluation depend on the input.
- torchvision's inception_v3 has no auxiliary head, which would need 299 pixels. At that size its
  ReLUs and max pools put eight tensors just over the criterion, such as 5e-4 for 4e-4. With SiLU
  and average pools, the same model with its head misses by 6e-6 at most.

A tensor's miss is the norm of its difference from PyTorch's fp64, divided by its own norm. For a
gradient, a thousandth of the median gradient's norm is added to the divisor. Each further attempt
takes another batch, and adds 0.5 to the biases above, which leaves fewer values near a kink.

In the table, a number in brackets is that of the attempt, and † marks a model saved with --plain.
PyTorch's fp32 is run only if stint's worst miss is over 1e-4.
"""

import argparse
import contextlib
import fnmatch
import gc
import json
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import cache, partial
from pathlib import Path

import h5py
import timm
import torch
import torchvision
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import datasets  # noqa: E402
from harness import stint as run  # noqa: E402
from importing import Widened, config_for, first, save, write_data  # noqa: E402

CLASSES, SAMPLES, PIXELS = 10, 4, 64

# A tensor may miss by TOLERANCE of its norm, plus SLACK times what PyTorch's own fp32 misses by,
# and never by more than LIMIT. An input of a ReLU that rounds to the other side of 0 changes all
# gradients before it. That is chance, whereas a wrong rule fails in each of the ATTEMPTS.
TOLERANCE, SLACK, LIMIT, ATTEMPTS = 1e-4, 10, 0.02, 3

# A member of each of timm's families, with the size of its images where that is not PIXELS.
TIMM = """
beit_base_patch16_224 eca_botnext26ts_256 repvgg_a0 cait_xxs24_224 coat_lite_tiny convit_tiny
convmixer_768_32:42 convnextv2_atto crossvit_tiny_240:120 csatv2:128 cs3darknet_focus_s davit_tiny
deit_tiny_distilled_patch16_224 densenet121 dla46_c dpn48b edgenext_xx_small efficientformer_l1:224
efficientformerv2_s0:128 tinynet_e efficientvit_b0 efficientvit_m0:128 eva02_tiny_patch14_224:56
fasternet_t0 fastvit_t8 focalnet_tiny_srf gcvit_xxtiny:128 gemma4_vit_167m:96 ghostnet_050
hardcorenas_a hgnetv2_b0 hiera_tiny_224 sam2_hiera_tiny:128 hrnet_w18_small inception_next_atto
inception_resnet_v2:107 inception_v3:107 inception_v4:107 levit_128s:128 mambaout_femto
maxvit_pico_rw_256 poolformerv2_s12 gmlp_ti16_224 mobilenetv3_small_050 mobilenetv5_base
mobilevit_xxs mvitv2_tiny naflexvit_base_patch16_gap nasnetalarge nest_tiny nextvit_small
nf_regnet_b0 pit_ti_224 pnasnet5large pvt_v2_b0 rdnet_tiny regnety_002 repghostnet_050 repvit_m0_9
res2net50_48w_2s resnest14d resnet10t resnetv2_18 rexnet_100 selecsls42 legacy_seresnet18
sequencer2d_s:28 shvit_s1:128 skresnet18 starnet_s050 swiftformer_xs swin_tiny_patch4_window7_224
swinv2_tiny_window8_256 swinv2_cr_tiny_224 tiny_vit_5m_224 tnt_s_patch16_224 tresnet_m
twins_svt_small vgg11_bn:32 visformer_tiny vit_tiny_patch16_224 vit_tiny_r_s16_p8_224
vit_relpos_small_patch16_224 samvit_base_patch16_224 vitamin_small_224 volo_d1_224
ese_vovnet19b_slim_dw legacy_xception xception41 xcit_nano_12_p16_224
"""

# The same for torchvision, by the start of a name.
SIZES = {"inception_v3": 107, "maxvit_t": 224, "vgg": 32, "vit_h_14": 28, "vit_l_16": 32}

HEADER = "| model | parameters (M) | pixels | result | stint's worst miss | PyTorch's in fp32 |"
NOT_RUN = {"verdict": "not run"}


def models():
    """The size of each model's images, by `library/name`. The largest come last."""
    found = {}
    for name, _, size in (word.partition(":") for word in TIMM.split()):
        found[f"timm/{name}"] = int(size or PIXELS)

    def parameters(name):
        return torchvision.models.get_model_weights(name).DEFAULT.meta["num_params"]

    for name in sorted(torchvision.models.list_models(torchvision.models), key=parameters):
        sizes = [size for start, size in SIZES.items() if name.startswith(start)]
        found[f"torchvision/{name}"] = sizes[0] if sizes else PIXELS
    return found


def create(model, size):
    library, name = model.split("/")
    if library == "timm":
        fixed = timm.get_pretrained_cfg(name).fixed_input_size
        options = {"img_size": size} if fixed and size != 224 else {}
        return timm.create_model(name, num_classes=CLASSES, **options)

    options = {
        "googlenet": {"init_weights": True},
        "inception": {"init_weights": True, "aux_logits": False},  # They need 299 pixels.
        "vit": {"image_size": size},
    }
    return torchvision.models.get_model(
        name, num_classes=CLASSES, **options.get(name.split("_")[0], {})
    )


def batch(size, seed):
    """Images differ in colour and contrast, or a batch norm after pooling would see only noise."""
    random = torch.Generator().manual_seed(seed)
    shapes = (3, size, size), (1, 1, 1), (3, 1, 1), (CLASSES,)
    noise, contrast, colour, targets = (torch.randn(SAMPLES, *s, generator=random) for s in shapes)
    return noise * (contrast / 4).exp() + colour / 2, targets


def biases_before_kinks(model):
    """ConvMixer has its ReLUs before its batch norms, and all others have them after."""
    kind = nn.Conv2d if isinstance(model, timm.models.ConvMixer) else nn.BatchNorm2d
    return [m.bias for m in model.modules() if isinstance(m, kind) and m.bias is not None]


def calibrate(model, inputs):
    """Without fitting statistics, evaluation would blow up, or forget its input."""
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, nn.BatchNorm2d)}
    for norm in momenta:
        norm.momentum = 0.9
    if momenta:
        model.train()(inputs)
    for norm, momentum in momenta.items():
        norm.momentum = momentum


@torch.no_grad()
def prepare(model, inputs):
    """Switches randomness off, and gives every parameter and statistic a value that matters."""
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd | torchvision.ops.StochasticDepth):
            module.p = 0.0
        for switch in ("drop_prob", "drop_rate", "use_mix_token"):
            if hasattr(module, switch):
                setattr(module, switch, 0.0)

    for name, parameter in model.named_parameters():
        if parameter.flatten()[0] == parameter.flatten()[-1] and parameter.min() == parameter.max():
            if name.endswith("weight") and parameter.dim() > 1:
                parameter.normal_(0, parameter[0].numel() ** -0.5)
            elif "bias" in name:
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
            else:
                parameter.uniform_(0.25, 0.75)

    # Deep stacks of batch norms and ReLUs are chaotic if half of the units are off.
    for bias in biases_before_kinks(model):
        bias.uniform_(0.25, 1)
    calibrate(model, inputs)
    return model.train()


@torch.no_grad()
def move_from_kinks(model, inputs, amount):
    """Fewer of the ReLUs' inputs then lie within a rounding error of 0."""
    for bias in biases_before_kinks(model):
        bias.add_(amount)
    calibrate(model, inputs)


class Places(nn.Module):
    """Its gradient tells which sample is in each place of the batch."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(SAMPLES, 1))

    def forward(self, x):
        return x * self.weight


@cache
def shuffled_order():
    """Of stint's first batch. It matters to GCViT, which mixes the samples of a batch."""
    inputs = torch.arange(1.0, SAMPLES + 1)[:, None]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        save_plainly(Places(), inputs, "model.pt2")
        write_data(inputs, inputs / 3)
        run("train", config_for(SAMPLES))
        gradient = datasets("run/last.h5")["optimizer/momentum_buffer/weight"]
    return gradient.flatten().argsort().argsort().tolist()


def step_with_pytorch(model, inputs, targets, dtype):
    """As step_of(), but in place and with results in fp32, for the sake of the largest models."""
    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    found, order = {}, shuffled_order()

    def take(parameter):
        found[f"gradient/{names[parameter]}"], parameter.grad = parameter.grad.float(), None

    torch.set_default_dtype(dtype)
    try:
        names = {p: name for name, p in model.to(dtype).named_parameters() if p.requires_grad}
        hooks = [parameter.register_post_accumulate_grad_hook(take) for parameter in names]
        with Widened() if dtype == torch.float64 else contextlib.nullcontext():
            outputs = first(model.train()(inputs[order].to(dtype)))
            loss = nn.functional.mse_loss(outputs, targets[order].to(dtype))
            loss.backward()
            with torch.no_grad():
                found |= {"loss": loss.float(), "outputs": first(model.eval()(inputs.to(dtype)))}
    finally:
        torch.set_default_dtype(torch.float32)

    for hook in hooks:
        hook.remove()
    kept = model.train().float().state_dict()
    for name, buffer in model.named_buffers():
        if name in kept:
            found[f"buffer/{name}"] = buffer.clone()
        buffer.copy_(before[name])
    return {name: value.detach().float() for name, value in found.items()}


def step_with_stint(file, inputs, targets):
    """Leaves its results in files, and returns the process that ended it."""
    shutil.rmtree("run", ignore_errors=True)
    for path in ("data.h5", "outputs.h5"):
        Path(path).unlink(missing_ok=True)
    write_data(inputs, targets)
    config = config_for(SAMPLES, file, data={"val": None}, eval={"sample_predictions": 0})
    done = run("train", config, status=None, timeout=1800)
    if done.returncode:
        return done
    return run("predict", "run/last.h5", "data.h5", "-o", "outputs.h5", status=None, timeout=1800)


def results_of_stint():
    """One tensor at a time, by the names of step_with_pytorch()."""
    with h5py.File("run/metrics.h5") as metrics, h5py.File("outputs.h5") as outputs:
        yield "loss", metrics["train/loss"][0]
        yield "outputs", outputs["predicted"][()]
    with h5py.File("run/last.h5") as state:
        for kind, group in (("gradient", "optimizer/momentum_buffer"), ("buffer", "model")):
            for name, values in state[group].items():
                if kind == "gradient" or name not in state["optimizer/momentum_buffer"]:
                    yield f"{kind}/{name}", values[()]


def relative_misses(results, exact):
    """Distances from `exact` as shares of its norms. A gradient that is 0 in theory, like that of
    a bias before a batch norm, is measured by the median gradient."""
    scales = {name: float(value.norm()) for name, value in exact.items()}
    gradients = [name for name in exact if name.startswith("gradient/")]
    median = statistics.median(scales[name] for name in gradients)
    for name in gradients:
        scales[name] += median * (1 if scales[name] < 1e-9 * median else 1e-3)

    found = dict.fromkeys(exact, float("inf"))
    for name, value in results:
        value = torch.as_tensor(value).float().flatten()
        if name in exact:
            miss = float((value - exact[name].flatten()).norm()) / (scales[name] or 1)
            found[name] = miss if miss == miss else float("inf")
        elif name.startswith("gradient/") and value.any():
            found[name] = float("inf")
    return found


def compare(model, inputs, targets):
    """Of the step that stint has just taken."""
    exact = step_with_pytorch(model, inputs, targets, torch.float64)
    ours = relative_misses(results_of_stint(), exact)
    worst = max(ours, key=ours.get)
    row = {"verdict": "agrees", "miss": ours[worst], "in": worst, "tensors": len(exact)}
    if ours[worst] <= TOLERANCE:
        return row

    rough = relative_misses(step_with_pytorch(model, inputs, targets, torch.float32).items(), exact)
    allowed = {name: min(TOLERANCE + SLACK * rough.get(name, 0), LIMIT) for name in ours}
    row["fp32"] = max(rough.values())
    if wrong := [name for name in ours if ours[name] > allowed[name]]:
        examples = [f"{n}: {ours[n]:.1e}, not {allowed[n]:.1e}" for n in wrong[:3] + wrong[3:][-3:]]
        row |= {"verdict": "wrong", "why": f"{len(wrong)} tensors; " + "; ".join(examples)}
    return row


def save_plainly(model, inputs, path):
    torch.export.save(torch.export.export(model, (inputs,), strict=False), path)


def examine(name, size, plain=False, start=1):
    """A row of the table. It works in the current folder, and uses the .pt2 files there."""
    torch.manual_seed(0)
    model = prepare(create(name, size), batch(size, 0)[0])
    row = {"model": name, "size": size, "parameters": sum(p.numel() for p in model.parameters())}
    row["saved"] = "torch.export" if plain else "stint.save"
    saver = save_plainly if plain else partial(save, check=False)

    for attempt in range(start, start + ATTEMPTS):
        inputs, targets = batch(size, attempt)
        if attempt > 1:
            move_from_kinks(model, inputs, 0.5 * (attempt - 1 if attempt == start else 1))
        file = f"model-{attempt}.pt2"
        try:
            if not Path(file).exists():
                saver(model, inputs, file)
        except Exception as failure:
            Path(file).unlink(missing_ok=True)
            return row | {"verdict": "not exported", "why": str(failure).strip().splitlines()[0]}

        if (done := step_with_stint(file, inputs, targets)).returncode:
            verdict = "refused" if done.returncode == 2 else "failed"
            return row | {"verdict": verdict, "why": done.stderr.strip()[-2000:]}
        if (result := compare(model, inputs, targets))["verdict"] == "agrees":
            break
    return row | result | {"attempt": attempt}


def record(name, size, options):
    """In a process of its own, which gives its memory back. It keeps a failure's files."""
    folder = options.folder / name.replace("/", "-")
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    started = time.monotonic()
    row = examine(name, size, options.plain, options.start)
    row["seconds"] = round(time.monotonic() - started, 1)
    shutil.rmtree(folder if row["verdict"] == "agrees" else "run", ignore_errors=True)
    with options.results.open("a") as file:
        print(json.dumps(row), file=file)
    print(json.dumps(row), flush=True)


def read_rows(path):
    """The latest of each model."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {row["model"]: row for row in map(json.loads, lines)}


def print_table(rows):
    """It also names the families of timm that TIMM leaves out."""
    names = models()
    families = {f"timm/{n}": f for f in timm.list_modules() for n in timm.list_models(module=f)}
    for library in ("torchvision", "timm"):
        listed = sorted((families.get(n, ""), n) for n in names if n.startswith(library))
        verdicts = Counter(rows.get(name, NOT_RUN)["verdict"] for _, name in listed)
        print(f"## {library}\n\n{len(listed)} models; ", end="")
        print(", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common()) + ".\n")
        print("| family " * (library == "timm") + HEADER)
        print("|---" * (HEADER.count("|") - (library != "timm")) + "|")
        for family, name in listed:
            row = rows.get(name, NOT_RUN)
            cells = [family] * bool(family) + [f"`{name.partition('/')[2]}`"]
            cells[-1] += " †" * (row.get("saved") == "torch.export")
            cells += [f"{row['parameters'] / 1e6:.1f}" if "parameters" in row else "", names[name]]
            cells += [row["verdict"] + f" ({row.get('attempt')})" * (row.get("attempt", 1) > 1)]
            cells += [f"{row[key]:.0e}" if key in row else "" for key in ("miss", "fp32")]
            print("|", " | ".join(map(str, cells)), "|")
        print()
    if left_out := set(timm.list_modules()) - {families.get(name) for name in names}:
        print(f"Families without a member here: {', '.join(sorted(left_out))}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=lambda path: Path(path).resolve(), help="a line per model")
    parser.add_argument("patterns", nargs="*", default=["*"], help="of library/name")
    parser.add_argument("--again", action="store_true", help="retry those that did not agree")
    parser.add_argument("--plain", action="store_true", help="save with torch.export alone")
    parser.add_argument("--start", type=int, default=1, help="the number of the first attempt")
    parser.add_argument("--table", action="store_true", help="print the results, and run nothing")
    parser.add_argument(
        "--folder",
        type=lambda path: Path(path).resolve(),
        default=Path(tempfile.gettempdir()) / f"stint-zoo-{os.getuid()}",
        help="for the files; those of models that did not agree stay there",
    )
    options = parser.parse_args()
    if options.table:
        print_table(read_rows(options.results))
        return

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    torch.fx.config.do_not_emit_stack_traces = True  # They take half of an export's time.
    # PyTorch loads much on its first export, which the forked processes then share.
    with tempfile.TemporaryDirectory() as folder:
        warm = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2))
        save(warm, batch(2, 0)[0], Path(folder) / "model.pt2", check=False)
    shuffled_order()
    gc.freeze()
    gc.set_threshold(200_000)

    sizes = models()
    for name in dict.fromkeys(n for p in options.patterns for n in fnmatch.filter(sizes, p)):
        row = read_rows(options.results).get(name)
        if not row or (options.again and row["verdict"] != "agrees"):
            process = multiprocessing.get_context("fork").Process(
                target=record, args=(name, sizes[name], options), name=name
            )
            process.start()
            process.join()
            if process.exitcode:
                print(f"{name} has no result: status {process.exitcode}", flush=True)


if __name__ == "__main__":
    main()
