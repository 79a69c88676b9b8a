"""Inference backends: execute a network with OpenVINO or PyTorch."""
