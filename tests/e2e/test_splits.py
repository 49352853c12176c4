"""Parts of the training files as sets of their own: a validation split, folds and train_eval."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import datasets, stint, toy_images, write_shard
from loading import batches, complaint, save

COUNT = 203
CLASSES = np.repeat([0, 1, 2], [150, 40, 13])
PATIENTS = np.random.default_rng(0).integers(0, 37, COUNT)


def numbered(path="all.h5", rows=slice(None), y=CLASSES, **others):
    """A table whose first column is each sample's place, and a half so as not to be refused."""
    x = np.stack([np.arange(COUNT) + 0.5, np.zeros(COUNT)], 1).astype(np.float32)
    return save(
        path, x=x[rows], y=y[rows], **{name: column[rows] for name, column in others.items()}
    )


def places(path, *keys, split="val", **options):
    found = batches(path, *keys, split=split, batch=256, end=1, **options)
    return found.x.reshape(256, -1)[: found.samples[0], 0].astype(int)


def folds(path, count, *keys):
    found = [
        places(path, f"data.split.folds={count}", f"data.split.fold={fold}", *keys)
        for fold in range(count)
    ]
    assert sorted(np.concatenate(found)) == list(range(COUNT))
    return found


def spread(counts):
    return np.ptp(counts, axis=0).max()


@pytest.mark.parametrize("given, count", [(0.2, 41), (50, 50), (1, 1), (202, 202)])
def test_a_split_takes_its_share_of_each_class_and_trains_on_the_rest(given, count):
    key = f"data.split.val={given}"
    held = places(numbered(), key)
    trained = batches("all.h5", key, batch=COUNT - count, end=1).x.reshape(-1, 2)[:, 0]

    assert len(held) == count
    assert sorted([*held, *trained.astype(int)]) == list(range(COUNT))
    shares = np.bincount(CLASSES) * count / COUNT
    assert np.abs(np.bincount(CLASSES[held], minlength=3) - shares).max() < 1


@pytest.mark.parametrize("seed, count", [*enumerate([511, 512, 513, 1024, 5000])])
def test_both_parts_of_any_split_keep_the_files_order(seed, count):
    """Large groups leave long stretches with nothing, or everything, held out."""
    random = np.random.default_rng(seed)
    groups = np.sort(random.integers(0, 4, count)) if seed % 2 else random.integers(0, 99, count)
    x = np.stack([np.arange(count) + 0.5] * 2, 1).astype(np.float32)
    save("a.h5", x=x, y=random.integers(0, 7, count), ward=groups)
    keys = ["data.split={folds: 2, fold: 1, group: ward}", f"data.train_eval.samples={count}"]
    parts = [
        batches("a.h5", *keys, split=name, batch=count, end=1) for name in ("val", "train_eval")
    ]
    held, kept = (part.x.reshape(count, 2)[: part.samples[0], 0].astype(int) for part in parts)

    assert list(held) == list(np.flatnonzero(np.isin(groups, groups[held])))
    assert list(kept) == list(np.delete(np.arange(count), held))


def test_folds_partition_the_samples_and_each_class_evenly():
    found = folds(numbered(), 5)

    assert spread([len(fold) for fold in found]) == 1
    assert spread([np.bincount(CLASSES[fold]) for fold in found]) == 1


@pytest.mark.parametrize("keys", [["data.split.stratify=false"], ["loss.name=mse"]])
def test_folds_that_are_not_stratified_are_still_even(keys):
    found = folds(numbered(), 3, *keys)

    assert spread([len(fold) for fold in found]) == 1
    assert spread([np.bincount(CLASSES[fold], minlength=3) for fold in found]) > 1


@pytest.mark.parametrize("keys", [[], ["data.split.group=patient"]])
def test_only_the_splits_own_seed_changes_what_is_held_out(keys):
    keys = ["data.split.folds=4", "data.split.fold=1", *keys]
    held = list(places(numbered(patient=PATIENTS), *keys))
    for i, rows in enumerate([slice(0, 7), slice(7, 7), slice(7, 120), slice(120, None)]):
        numbered(f"parts/{i}.h5", rows, patient=PATIENTS)

    assert list(places("parts", *keys, "run.seed=9", "data.cache=0")) == held
    assert list(places("all.h5", *keys, "data.split.seed=1")) != held


@pytest.mark.parametrize(
    "groups",
    [
        PATIENTS,
        PATIENTS.reshape(-1, 1) / 2,
        np.array([f"pät,{p}" for p in PATIENTS], dtype=object),
        PATIENTS + 2**62,
    ],
    ids=["integers", "column", "text", "long"],
)
def test_a_group_stays_in_one_fold(groups):
    found = folds(numbered(patient=groups), 4, "data.split.group=/patient")

    assert sum(len(set(PATIENTS[fold])) for fold in found) == len(set(PATIENTS))
    assert spread([len(fold) for fold in found]) <= np.bincount(PATIENTS).max()


def test_groups_of_one_class_are_stratified_too():
    patients = np.arange(COUNT) // 5
    sick = (patients % 5 == 0) & (patients < 40)
    found = folds(numbered(y=sick.astype(int), patient=patients), 4, "data.split.group=patient")

    assert [sick[fold].sum() for fold in found] == [10] * 4


def test_a_split_by_group_comes_near_its_share():
    held = places(numbered(patient=PATIENTS), "data.split.val=0.3", "data.split.group=patient")

    assert not set(PATIENTS[held]) & set(np.delete(PATIENTS, held))
    assert abs(len(held) - 0.3 * COUNT) <= np.bincount(PATIENTS).max() / 2 + 1


def test_train_eval_is_a_fixed_spread_of_the_samples_that_are_trained_on():
    keys = ["data.split.val=0.5", "data.train_eval.samples=20"]
    chosen = places(numbered(), *keys, split="train_eval")

    assert len(set(chosen)) == 20 and not set(chosen) & set(places("all.h5", *keys))
    assert set(CLASSES[chosen]) == {0, 1, 2}
    assert list(places("all.h5", *keys, "run.seed=2", split="train_eval")) == list(chosen)
    assert len(places("all.h5", "data.train_eval.samples=999", split="train_eval")) == COUNT


@pytest.mark.parametrize("cache", ["1G", "0"])
def test_train_eval_is_not_augmented(cache):
    x, y = toy_images(300)
    write_shard("a.h5", x, y)
    keys = ["augment.flip=true", "augment.erase=1", "data.train_eval.samples=4"]
    found = batches("a.h5", *keys, f"data.cache={cache}", split="train_eval", batch=4, end=1)

    assert all((x == image).all(axis=(1, 2, 3)).any() for image in found.x.reshape(4, 12, 12, 1))


@pytest.mark.parametrize(
    "keys, message",
    [
        (["val=1.5"], "a fraction below 1, or a whole number"),
        (["val=0.001"], "which is none of the 203 samples"),
        (["val=203"], "which is all of the 203 samples"),
        (["val=0.1", "folds=5"], "are both set"),
        (["folds=5"], "pass data.split.fold=0"),
        (["fold=1"], "needs data.split.folds"),
        (["folds=5", "fold=5"], "the 5 folds are 0 to 4"),
        (["folds=204", "fold=0"], "too few for 204 folds"),
        (["seed=3"], "only with data.split.val or data.split.folds"),
        (["val=9", "group=ward"], "all.h5 has no dataset ward"),
        (["val=9", "group=x"], "not one number or text for each"),
        (["val=9", "group=gaps"], "gaps[3] is NaN"),
        (["val=2", "group=y"], "so large that none would be held out"),
        (["folds=4", "fold=0", "group=y"], "only 3 groups for 4 folds"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(keys, message):
    numbered(gaps=np.where(np.arange(COUNT) == 3, np.nan, 1))
    keys = [f"data.split.{key}" for key in keys]
    found = complaint("all.h5", "data.train.target=y", *keys)

    assert message in found


def test_real_values_cannot_be_stratified():
    keys = ["loss.name=mse", "data.split.val=9", "data.split.stratify=true"]

    assert "needs one class for each sample" in complaint(numbered(), *keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cut, keys",
    [
        (["data.split.val=0.2"], ["augment.flip=true", "augment.mixup=0.2"]),
        (["data.split.folds=5", "data.split.fold=3", "data.split.group=patient"], ["data.block=4"]),
    ],
    ids=["split", "fold"],
)
def test_a_cut_run_has_the_bits_of_one_on_files_cut_by_hand(toy, cut, keys):
    """So nothing of the held part reaches training, not even through the statistics."""
    x, y = toy_images(COUNT)
    save("images.h5", x=x, y=y, patient=PATIENTS)
    held = places(numbered(y=y, patient=PATIENTS), *cut)
    write_shard("kept.h5", np.delete(x, held, 0), np.delete(y, held))
    write_shard("held.h5", x[held], y[held])
    keys = [toy, *keys, "train.epochs=2", "data.train_eval.samples=40"]
    stint("train", *keys, "data.train.path=kept.h5", "data.val.path=held.h5", "run.dir=by_hand")

    keys += [*cut, "data.train.path=images.h5", "data.val=null"]
    stint("train", *keys, "--stop-after", 3, "data.cache=8k", ranks=3, status=75)
    stint("train", *keys, "data.stage=local", "data.cache=16k", ranks=2)

    for name in ("last.h5", "metrics.h5"):
        first, second = datasets(Path("by_hand") / name), datasets(Path("run") / name)
        compared = [
            key for key in first if key.split("/")[0] in ("model", "train", "val", "train_eval")
        ]
        assert compared and all(first[key].tobytes() == second[key].tobytes() for key in compared)


def test_a_run_does_not_resume_with_other_groups(toy):
    x, y = toy_images(COUNT)
    save("images.h5", x=x, y=y, patient=PATIENTS)
    keys = [toy, "data.train.path=images.h5", "data.split.val=0.2", "data.split.group=patient"]
    done = stint("train", *keys, "--stop-after", 1, status=75)
    with h5py.File("images.h5", "r+") as file:
        file["patient"][...] = PATIENTS[::-1]

    assert "data.val is scored as val_given" in done.stderr
    assert "has changed" in stint("train", *keys, status=2).stderr


def test_another_split_is_refused_as_a_change_of_the_config(toy):
    keys = [toy, "data.val=null", "data.split.fold=0"]
    stint("train", *keys, "data.split.folds=5", "--stop-after", 1, status=75)
    message = stint("train", *keys, "data.split.folds=10", status=2).stderr

    assert "data.split.folds was 5 and is now 10" in message and "--from" in message


def test_the_folds_of_a_packed_table_keep_its_groups_and_show_their_rows(toy):
    rows = [f"{i},ward {ward},{label}\n" for i, (ward, label) in enumerate(zip(PATIENTS, CLASSES))]
    Path("a.csv").write_text("age,ward,label\n" + "".join(rows))
    stint("pack", "a.csv", "--target", "label", "--group", "ward", "-o", "table")
    keys = ["data.train.path=table", "data.val=null", "model.name=mlp", "train.steps=1"]
    seen = []
    for fold in range(2):
        split = f"data.split={{folds: 2, fold: {fold}, group: group}}"
        stint("train", toy, *keys, split, f"run.dir=run{fold}")
        stint("predict", f"run{fold}", "--set", "val", "-o", "val.csv")
        seen.append(np.loadtxt("val.csv", int, delimiter=",", skiprows=1, usecols=0, quotechar='"'))

    assert sorted(np.concatenate(seen)) == list(range(COUNT))
    assert not set(PATIENTS[seen[0]]) & set(PATIENTS[seen[1]])


def test_without_the_training_files_the_other_sets_are_still_measured(toy):
    write_shard("a.h5", *toy_images(64))
    stint("train", toy, "data.train.path=a.h5", "data.split.val=8", "train.steps=1")
    Path("a.h5").unlink()
    done = stint("eval", "run")

    assert "val_given" in done.stdout and "val is made of the training files" in done.stderr
    assert "a.h5" in stint("eval", "run", "--set", "val", status=2).stderr
