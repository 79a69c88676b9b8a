import pytest

from model.errors import CfgError, FileError
from model.network.darknet.sibling_files import find_class_names
from tests.support.small_models import SMALL_CFG, load_model_file, write_small_model


def test_cfg_and_names_are_found_beside_darknet_checkpoint(tmp_path):
    directory = tmp_path / "model"
    weights_path = write_small_model(directory)
    assert load_model_file(weights_path).classes == ("0", "1")
    (directory / "other.cfg").write_text(SMALL_CFG.replace("10,14", "9,9"))
    (directory / "obj.names").write_bytes("\ufeffcafé \r\n\r\ndog\r\n".encode())
    (directory / "three.names").write_text("a\nb\nc\n")
    weights_path = weights_path.rename(directory / "small_final.weights")
    model = load_model_file(weights_path)
    assert (model.classes, model.layers[-1].anchors[0]) == (("café", "dog"), (10, 14))
    with pytest.raises(FileError, match="lists 3 names, but the model has 2"):
        load_model_file(weights_path, names_path=directory / "three.names")
    with pytest.raises(CfgError, match=r"both other\.cfg and small\.cfg match"):
        load_model_file(weights_path.rename(directory / "best.weights"))


def test_blank_line_keeps_its_class_id_when_model_has_that_class(tmp_path):
    (tmp_path / "classes.txt").write_text("cat\n\ndog\n")
    assert find_class_names(tmp_path / "a.weights", None, class_count=3) == ("cat", "1", "dog")
