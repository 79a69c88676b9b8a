"""Data files shipped with the package: icons, style sheet, sample images and the starter model."""

from pathlib import Path

RESOURCE_DIRECTORY = Path(__file__).parent
