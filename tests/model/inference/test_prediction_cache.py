from model.boxes import Boxes
from model.files import get_cache_directory
from model.inference import prediction_cache


def test_cache_evicts_the_oldest_entries_above_its_size_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setattr(prediction_cache, "MAX_CACHE_BYTES", 1_000_000)
    cache = prediction_cache.PredictionCache("settings")
    for index in range(1000):
        cache.put(str(index), Boxes.from_arrays([[0, 0, 1, 1]] * 100))
    assert cache.get("0") is None
    assert len(cache.get("999")) == 100
    cache.close()
    assert sum(path.stat().st_size for path in get_cache_directory("predictions").iterdir()) < 2_000_000
