from model.lru_cache import LruCache


def test_insert_evicts_least_recently_used_entry():
    cache = LruCache(max_size=2)
    cache.update(a=1, b=2)
    assert cache.get("a") == 1
    assert "b" in cache
    cache["c"] = 3
    assert dict(cache.items()) == {"a": 1, "c": 3}
    cache["a"] = 4
    cache["d"] = 5
    assert dict(cache.items()) == {"a": 4, "d": 5}
    assert cache.get("c") is None
