name: resnet50
