import numpy as np

from model.boxes import Boxes
from model.errors import FileError
from model.training.data.image_cache import ImageCache
from model.training.data.sample import TrainingSample


def test_image_cache_respects_max_bytes_and_reports_each_error_once(tmp_path):
    decoded_ids = []

    def decode(sample):
        decoded_ids.append(sample.image_id)
        if sample.image_id == "invalid":
            raise FileError(sample.path, "corrupt")
        return np.zeros((10, 10, 3), np.uint8)

    cache = ImageCache(decode, np.size, max_bytes=700)
    for image_id in ["a", "invalid", "b", "c"] * 2:
        image = cache.get(TrainingSample(image_id, tmp_path, (10, 10), Boxes.from_arrays()))
        assert (image is None) == (image_id == "invalid")
    assert decoded_ids == ["a", "invalid", "b", "c", "c"]
    assert [error.cause for error in cache.pop_errors()] == ["corrupt"]
    assert cache.pop_errors() == []
