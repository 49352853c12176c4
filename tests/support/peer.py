"""stint's own small models in PyTorch, under the same names."""

from collections import OrderedDict

from torch import nn


def cnn(height, width, channels, outputs):
    layers = OrderedDict()
    for number, (inputs, made) in enumerate([(channels, 32), (32, 64)], 1):
        layers[f"conv{number}"] = nn.Conv2d(inputs, made, 3, padding=1, bias=False)
        layers[f"bn{number}"] = nn.BatchNorm2d(made)
        layers[f"relu{number}"] = nn.ReLU(inplace=True)
        layers[f"pool{number}"] = nn.MaxPool2d(2)
    layers["flatten"] = nn.Flatten()
    layers["fc1"] = nn.Linear(64 * (height // 4) * (width // 4), 128)
    layers["relu3"] = nn.ReLU(inplace=True)
    layers["fc2"] = nn.Linear(128, outputs)
    return nn.Sequential(layers)


def mlp(height, width, channels, outputs):
    return nn.Sequential(
        OrderedDict(
            flatten=nn.Flatten(),
            fc1=nn.Linear(height * width * channels, 256),
            relu1=nn.ReLU(inplace=True),
            fc2=nn.Linear(256, 128),
            relu2=nn.ReLU(inplace=True),
            fc3=nn.Linear(128, outputs),
        )
    )


MODELS = {"cnn": cnn, "mlp": mlp}
