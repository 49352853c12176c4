"""Small pictures of each kind."""

from PIL import ExifTags, Image

RAMPS = [
    Image.linear_gradient("L"),
    Image.radial_gradient("L"),
    Image.linear_gradient("L").rotate(90),
]
PICTURE = Image.merge("RGB", RAMPS).resize((83, 61))

for mode in ("L", "RGB", "CMYK"):
    for subsampling in range(3):
        for progressive in (False, True):
            name = f"{mode}-{subsampling}-{progressive}.jpg"
            PICTURE.convert(mode).save(name, subsampling=subsampling, progressive=progressive)
PICTURE.save("restarts.jpg", restart_marker_blocks=2)

for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
    PICTURE.resize((29, 17)).convert(mode).save(f"{mode}.png")
Image.new("I;16", (29, 17), 40000).save("deep.png")

for orientation in range(2, 9):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PICTURE.save(f"turned-{orientation}.jpg", exif=exif)
    PICTURE.resize((29, 17)).save(f"turned-{orientation}.png", exif=exif)
