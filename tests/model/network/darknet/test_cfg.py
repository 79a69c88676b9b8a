import pytest

from model.errors import FileError
from model.network.darknet.cfg import read_cfg
from tests.support.small_models import SMALL_CFG


@pytest.fixture
def read_cfg_bytes(tmp_path):
    def write_and_read(content):
        (tmp_path / "small.cfg").write_bytes(content)
        return read_cfg(tmp_path / "small.cfg")

    return write_and_read


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[maxpool]", "[reorg]", r"line 14, \[reorg\]: this layer type is not supported"),
        ("pad=1", "pad=1\ndilation=2", "dilation=2 is not supported"),
        ("num=3", "num=3\nnew_coords=1", "new_coords=1 is not supported"),
        ("pad=1", "pad=0", "padding of 1"),
        ("leaky", "gelu", "gelu"),
        ("filters=8", "filters=eight", "filters=eight is not a valid number"),
        ("filters=8", "filters=99999999999999999999999", "filters"),
        ("stride=2", "stride=0", "stride"),
        ("stride=2", "stride=3", "power of two"),
        ("classes=2", "classes=3", "3 classes need filters=16"),
        ("mask=0,1", "mask=0,3", "beyond the 3 given"),
        ("10,14", "nan,14", "anchors"),
        ("channels=3", "channels=1", "must be RGB"),
        ("width=64", "width=640000", "width"),
        ("[maxpool]", "[route]\nlayers=5\n[maxpool]", "does not come before it"),
        ("[maxpool]", "[route]\nlayers=-5\n[maxpool]", "sources"),
        ("[yolo]", "[route]\nlayers=0,1\n[yolo]", "different sizes"),
        ("[maxpool]", "[conv]\nfilters=60000\n" * 2 + "[maxpool]", "parameters, over the limit"),
        pytest.param("[maxpool]", "[dropout]\n" * 3000 + "[maxpool]", "layers, over the limit", id="deep"),
        pytest.param("[maxpool]", "#" * 1_100_000, "over the limit of 1.0 MB", id="long"),
        ("[net]", "<html>", "line 1 is not"),
        ("num=3", "num=3\n[route]\nlayers=0\n[convolutional]\nfilters=4", "the last layer must be"),
    ],
)
def test_invalid_cfg_raises_error_naming_cause(read_cfg_bytes, old, new, cause):
    with pytest.raises(FileError, match=rf"small\.cfg: .*{cause}"):
        read_cfg_bytes(SMALL_CFG.replace(old, new, 1).encode())


def test_byte_order_mark_crlf_spacing_and_comments_are_ignored(read_cfg_bytes):
    text = SMALL_CFG.replace("=", " =\t").replace("leaky", "Leaky # note").replace("\n", " \r\n")
    assert read_cfg_bytes(b"\xef\xbb\xbf; caf\xe9\r\n" + text.encode()) == read_cfg_bytes(SMALL_CFG.encode())


def test_fork_cfg_stretches_unless_letter_box_is_set(read_cfg_bytes):
    text = SMALL_CFG.replace("num=3", "iou_loss=ciou")
    assert read_cfg_bytes(text.encode())[1].stretch
    assert not read_cfg_bytes(text.replace("channels=3", "letter_box=1").encode())[1].stretch
