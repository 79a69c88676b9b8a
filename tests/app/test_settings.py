"""Validation of settings.json."""

import json
import math

import pytest

from app.settings import Settings


@pytest.fixture(autouse=True)
def settings_path(tmp_path, monkeypatch):
    path = tmp_path / "settings.json"
    monkeypatch.setenv("BOXWRIGHT_SETTINGS", str(path))
    return path


@pytest.mark.parametrize("content", ["", "[1]", "3", '{"confidence": "high", "load": 3}', "\0\0"])
def test_corrupt_file_loads_defaults(settings_path, content):
    settings_path.write_text(content)
    assert Settings.load() == Settings()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("confidence", 1.5),
        ("nms", math.nan),
        ("input_size", True),
        ("tiles", -1),
        ("panel_widths", [1, 10**30]),
        ("model", "a\0b"),
        ("recent_paths", ["a", 3]),
        ("recent_models", ["\ud800"]),
    ],
)
def test_invalid_value_takes_default_and_other_values_load(settings_path, key, value):
    settings_path.write_text(json.dumps({key: value, "appearance": "dark"}))
    assert Settings.load() == Settings(appearance="dark")


def test_undecodable_file_name_round_trips():
    settings = Settings(recent_paths=["/data/caf\udce9"])
    settings.save()
    assert Settings.load() == settings
