import pytest

from model.errors import FileError
from tests.support.small_models import load_model_file


def test_names_path_overrides_checkpoint_class_names(tmp_path):
    names_path = tmp_path / "custom.names"
    names_path.write_text("\n".join("abcdefghijklmnopqrst"))
    assert "".join(load_model_file("starter", names_path=names_path).classes) == "abcdefghijklmnopqrst"
    names_path.write_text("one\ntwo")
    with pytest.raises(FileError, match="lists 2 names, but the model has 20"):
        load_model_file("starter", names_path=names_path)
