size: 224
crop: random_resized
flip: true
