"""Imports a large module tree with the garbage collector paused."""

import atexit
import gc
import importlib


def preload_module(name: str) -> None:
    """Import module `name`, and exempt all existing objects from later collections.

    Collections that free nothing take a quarter of the time of importing torch and torchvision.
    """
    gc.disable()
    try:
        importlib.import_module(name)
        gc.freeze()
        # At exit, Triton would print each of its frozen objects as a leak.
        atexit.register(gc.unfreeze)
    finally:
        gc.enable()
