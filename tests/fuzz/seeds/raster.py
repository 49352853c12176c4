"""Small pictures and volumes in each format, stored in several ways."""

import nibabel
import numpy as np
import tifffile
from PIL import Image

volume = (np.arange(2 * 5 * 6 * 3) % 7).reshape(2, 5, 6, 3).astype("u1")

for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
    picture = Image.fromarray(volume[0] * 40).convert(mode)
    picture.save(f"{mode}.png")
    picture.save(f"{mode}.tif", compression="tiff_lzw")
for mode in ("L", "RGB", "CMYK"):
    Image.fromarray(volume[0]).convert(mode).save(f"{mode}.jpg")
Image.fromarray(volume[0]).convert("YCbCr").save("jpeg.tif", compression="jpeg")

geo = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0,) * 6), (34737, "s", 0, "WGS 84|")]
tifffile.imwrite("tiles.tif", volume.astype("f4"), tile=(16, 16), compression="zlib", extratags=geo)
tifffile.imwrite("planar.tif", volume, photometric="minisblack", planarconfig="separate")
tifffile.imwrite("imagej.tif", volume[:, :2].astype(">u2"), photometric="minisblack", imagej=True)
tifffile.imwrite("ome.tif", volume[:, :2], photometric="minisblack", ome=True, bigtiff=True)

for index, version in enumerate((nibabel.Nifti1Image, nibabel.Nifti2Image)):
    for name, order in (("little", "<"), ("big", ">")):
        image = version(volume / 3, np.eye(4), version.header_class(endianness=order), dtype="i2")
        image.to_filename(f"{name}{index}.nii")

np.save("c.npy", volume[0, ..., :1])
np.save("fortran.npy", np.asfortranarray(volume[..., :1].astype(">f4")))
