# For pictures of about 32 pixels.
crop: padded
padding: 4
flip: true
