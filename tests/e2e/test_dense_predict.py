"""Predicted masks and fields keep their input's format, size, geometry and name."""

import shutil
from pathlib import Path

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from dense import blobs, unet_run
from harness import datasets, refusal, stint
from loading import save

AFFINE = np.array([[0, -2, 0, 5], [1.5, 0, 0, -3], [0, 0, 4, 1], [0, 0, 0, 1]])
FORMATS = {
    "nii.gz": (
        lambda path, values: nibabel.save(nibabel.Nifti1Image(values.T, AFFINE), path),
        lambda path: np.asarray(nibabel.load(path).dataobj).T,
    ),
    "png": (
        lambda path, values: Image.fromarray(values).save(path),
        lambda path: np.asarray(Image.open(path)),
    ),
    "tif": (tifffile.imwrite, tifffile.imread),
    "npy": (np.save, np.load),
}


def trained_on(ending, rank):
    """Returns the masks by name. The task is so easy that they are also the predictions."""
    masks = {}
    for index in range(4):
        _, mask = blobs((7 + index, 13, 10 - index)[-rank:], index, labels=(0, 255))
        masks[f"site {index % 2}/case{index}.{ending}"] = np.uint8(mask)
    for name, mask in masks.items():
        for folder, values in [("images", mask // 2 + 40), ("labels", mask)]:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            FORMATS[ending][0](f"{folder}/{name}", values)

    stint("pack", "images", "--masks", "labels", "-o", "shards")
    data = {"train": {"path": "shards"}, "val": {"path": "shards"}}
    config = unet_run(data, augment={"patch": 8}, eval={"every_epochs": 0})
    stint("train", config, "train.steps=80", "optimizer.lr=0.03")
    return masks


def files_in(folder):
    paths = [path for path in Path(folder).rglob("[!.]*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.mark.parametrize("ending, rank", [("nii.gz", 3), ("png", 2), ("tif", 3), ("npy", 2)])
def test_each_input_gets_a_mask_like_itself(ending, rank):
    masks = trained_on(ending, rank)
    stint("predict", "run", "images", "-o", "out/")

    assert sorted(files_in("out")) == sorted(masks)
    for name, mask in masks.items():
        predicted = FORMATS[ending][1](f"out/{name}")
        assert predicted.dtype == np.uint8 and set(predicted.flat) == {0, 255}
        assert (predicted == mask).mean() > 0.97
    if ending == "tif":
        sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
        metadata = {"axes": "ZYX", "PhysicalSizeZ": 3, **sizes}
        tifffile.imwrite("cell.ome.tif", tifffile.imread(f"images/{name}"), metadata=metadata)
        stint("predict", "run", "cell.ome.tif", "-o", "mask.tif")
        with tifffile.TiffFile("mask.tif") as file:
            assert file.pages[0].resolution == (4, 2) and file.imagej_metadata["spacing"] == 3
            assert (file.asarray() == predicted).all()
    if ending == "nii.gz":
        assert np.allclose(nibabel.load(f"out/{name}").affine, AFFINE)

    stint("predict", "run", "--set", "val", "-o", "from-shards")
    stint("predict", "run", f"images/{name}", "-o", f"alone.{ending}")
    assert files_in("from-shards") == files_in("out")
    assert Path(f"alone.{ending}").read_bytes() == files_in("out")[name]


def test_predictions_never_replace_anything_else():
    name = next(iter(trained_on("png", 2)))
    before = files_in(".")

    for arguments, words in [
        (["images", "-o", "labels/"], "something other than stint's predictions"),
        (["images", "-o", "images"], "would pass for data"),
        (["images", "-o", "images/out/"], "would pass for data"),
        (["images", "-o", "out.csv"], "give -o a folder"),
        ([f"images/{name}", "-o", f"labels/{name}"], "exists"),
        ([f"images/{name}", "-o", f"labels/{name[:-3]}tif"], "a name that ends with .png"),
        (["shards", "-o", "shards/shard-00000.h5"], "holds no predictions"),
    ]:
        assert words in refusal("predict", "run", *arguments)
    assert files_in(".") == before

    stint("predict", "run", "images", "-o", "out/")
    first = files_in("out")
    stint("predict", "run", "images", "-o", "out/", ranks=3)
    assert files_in("out") == first

    Path("out", name).write_bytes(b"corrected by hand")
    assert f"{name} has changed" in refusal("predict", "run", "images", "-o", "out/")
    assert files_in("out")[name] == b"corrected by hand"


def test_an_input_unlike_the_training_set_is_named():
    trained_on("npy", 2)
    shutil.copytree("images", "more")

    for values, words in [
        (np.zeros(81), "the model takes 2 dimensions and 1 channel"),
        (np.full((9, 9), np.nan), "NaN or missing"),
        (np.full((9, 9), 40000.0), "data.check_scale"),
    ]:
        np.save("more/odd.npy", values)
        said = refusal("predict", "run", "more", "-o", "out/")
        assert "more/odd.npy" in said and words in said

    np.save("unit.npy", np.load(next(Path("images").rglob("*.npy"))) / 255)
    assert "another scale" in refusal("predict", "run", "unit.npy", "-o", "out/")


def test_a_forecast_keeps_netcdfs_axes_and_coordinates():
    u = np.random.default_rng(0).normal(280, 5, (2, 9, 6, 8)).astype(np.float32)
    Path("years").mkdir()
    for year, values in enumerate(u):
        with netCDF4.Dataset(f"years/{year}.nc", "w") as file:
            for name, size in [("time", 9), ("lat", 6), ("lon", 8)]:
                file.createDimension(name, size)
                file.createVariable(name, "f8", (name,))[:] = np.arange(size) * 2.5
            file["lat"].units = "degrees_north"
            file.createVariable("t2m", "f4", ("time", "lat", "lon"))[:] = values
    data = {"train": {"path": "years", "axes": "THW"}, "window": {"input": 3, "target": 2}}
    stint("train", unet_run(data))
    stint("predict", "run", "years", "-o", "out/")
    stint("predict", "run", "years", "-o", "all.h5")

    with netCDF4.Dataset("out/1.nc") as file:
        assert file["predicted"].dimensions == ("sample", "step", "lat", "lon")
        assert (file["lat"][:] == np.arange(6) * 2.5).all() and file["lat"].units == "degrees_north"
        assert list(file["name"][:]) == [f"1-t{step}" for step in range(7)]
        assert (file["predicted"][:] == datasets("all.h5")["predicted"][7:]).all()
        assert abs(file["predicted"][:].mean() - 280) < 5
    stint("predict", "run", "years", "-o", "out/")


@pytest.mark.parametrize("axes", ["NCHW", "HWCN"])
def test_an_array_keeps_the_order_of_its_axes_and_its_spacing(axes):
    x = np.random.default_rng(0).normal(size=(5, 6, 7, 2)).astype(np.float32)
    order = ["NHWC".index(letter) for letter in axes]
    save("set.h5", x=x, y=x * 2)
    with h5py.File(save("other.h5", x=x.transpose(order)), "r+") as file:
        file["x"].attrs["spacing"] = [0.5, 2]
    stint("train", unet_run({"train": {"path": "set.h5", "axes": "NHWC"}}))
    stint("predict", "run", "set.h5", "-o", "plain.h5")
    stint("predict", "run", "other.h5", f"data.test.axes={axes}", "-o", "turned.h5")

    with h5py.File("turned.h5") as file:
        assert (file["predicted"][:] == datasets("plain.h5")["predicted"].transpose(order)).all()
        assert list(file["predicted"].attrs["spacing"]) == [0.5, 2]
        assert file["predicted"].attrs["axes"] == axes


def save_netcdf(path, **variables):
    """Each variable is given as its dimensions, whose sizes are all 8."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w") as file:
        for name in ["time", "lat", "lon"]:
            file.createDimension(name, 8)
        for name, dimensions in variables.items():
            variable = file.createVariable(name, "f4", dimensions.split())
            variable[:] = np.random.default_rng(0).normal(size=variable.shape)


def test_a_square_grid_that_is_turned_is_refused():
    save_netcdf("a.nc", u="time lat lon", v="time lon lat")
    save_netcdf("b.nc", u="time lon lat", v="time lat lon")
    config = unet_run({"train": {"path": "a.nc", "input": ["u", "v"], "axes": "THW"}})

    assert "set data.window" in refusal("train", config)
    assert "v, taken as THW, has the dimension 'lon'" in refusal(
        "train", config, "data.window.input=2"
    )
    stint("train", config, "data.window.input=2", "data.train.axes=[THW, TWH]")
    assert "than the training set" in refusal("predict", "run", "b.nc", "-o", "out.nc")
    stint("predict", "run", "b.nc", "data.test.axes=[TWH, THW]", "-o", "out.nc")


def test_files_of_one_name_are_told_apart_and_constant_fields_are_not_predicted():
    for case in ["east", "west"]:
        save_netcdf(f"cases/{case}/data.nc", land="lat lon", u="time lat lon")
    train = {"path": "cases/*/data.nc", "input": ["land", "u"], "axes": ["HW", "THW"]}
    stint("train", unet_run({"train": train, "window": {"input": 2}}))
    stint("predict", "run", "cases/*/data.nc", "-o", "out/")

    assert sorted(files_in("out")) == ["east/data.nc", "west/data.nc"]
    with netCDF4.Dataset("out/west/data.nc") as file:
        assert file["name"][0] == "west/data-t0" and file["predicted"][:].size == 7 * 8 * 8
