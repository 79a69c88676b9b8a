"""Scripts that run other tools for comparison.

Each runs by path in a virtual environment of its own, so it imports nothing from Boxwright. ONNX Runtime has
no Python 3.15 build, so these scripts must also run on Python 3.14.
"""
