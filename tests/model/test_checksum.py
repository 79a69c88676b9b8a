from model.checksum import append_checksum, strip_checksum


def test_strip_checksum_returns_only_intact_payload_with_same_key():
    data = append_checksum(b"payload", key=b"a")
    assert strip_checksum(data, key=b"a") == b"payload"
    assert strip_checksum(append_checksum(b"")) == b""
    assert strip_checksum(data, key=b"b") is None
    for corrupt in (b"", data[:-1], data[1:], b"P" + data[1:]):
        assert strip_checksum(corrupt, key=b"a") is None
