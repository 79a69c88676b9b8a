import unicodedata

import pytest

from model.errors import BoxwrightError
from model.training.run_history import rename_run


@pytest.mark.parametrize("name", ["nul", "COM1", "aux.old", unicodedata.normalize("NFD", "Café")])
def test_rename_run_rejects_names_reserved_on_windows_or_colliding_on_macos(name, tmp_path):
    for stem in ("a", "café"):
        (tmp_path / f"{stem}.safetensors").touch()
    with pytest.raises(BoxwrightError, match=r"for a device|already a run"):
        rename_run(tmp_path / "a.safetensors", name)
    assert rename_run(tmp_path / "a.safetensors", "console").is_file()
