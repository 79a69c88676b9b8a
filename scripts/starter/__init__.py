"""The script that trains the bundled starter model from an ImageNet ResNet-18 backbone."""
