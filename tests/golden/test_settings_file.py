"""A released settings.json loads and saves without losing a value."""

import json

from app.settings import Settings


def test_settings_round_trip_keeps_every_value(golden_directory, monkeypatch):
    path = golden_directory / "settings.json"
    monkeypatch.setenv("BOXWRIGHT_SETTINGS", str(path))
    expected = json.loads(path.read_bytes())
    settings = Settings.load()
    path.unlink()
    settings.save()
    saved = json.loads(path.read_bytes())
    assert settings.appearance == "dark"
    assert {key: saved.get(key) for key in expected} == expected
