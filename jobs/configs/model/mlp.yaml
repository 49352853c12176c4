name: mlp
hidden: [256, 128]
