"""Imports OpenVINO with its telemetry disabled. Every other module must import OpenVINO from here."""

import os
import sys

# Importing OpenVINO would otherwise send a usage event and store an identifier in the home directory.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# The optional model converter is unused, and takes half of the import time.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
from openvino import opset1  # noqa: E402
from openvino import opset13 as opset  # noqa: E402

__all__ = ["openvino", "opset", "opset1"]
