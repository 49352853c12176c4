# Half of vit_tiny's blocks, on patches that suit pictures of about 32 pixels.
name: vit_tiny
patch_size: 4
depth: 6
dropout: 0.1
