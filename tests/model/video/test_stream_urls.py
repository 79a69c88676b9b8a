from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import BoxwrightError
from model.video.stream_urls import build_stream_url, is_stream_url, redact_url

PASSWORDS = st.text("@/:?#&=% .19ЖЯ", min_size=1)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://cam:554/live?channel=1", "rtsp://cam:554/live?channel=1"),
        ("http://[::1]:8080/a", "http://[::1]:8080/a"),
        ("http://cam/a@2x", "http://cam/a@2x"),
        ("rtsp://admin:p@ss/word@cam/live", "rtsp://cam/live"),
        ("admin:secret@cam/live", "cam/live"),
        ("https://TOKEN@cam/live", "https://cam/live"),
        ("rtsp://admin:half-typed", "rtsp://admin"),
        ("http://cam/v?user=a&Password=x&fps=5", "http://cam/v?user=a&Password=&fps=5"),
        ("http://cam/v?loginpas=x&pwd=y&access_token=z", "http://cam/v?loginpas=&pwd=&access_token="),
        ("rtsp://cam/user=a_password=x_channel=1", "rtsp://cam/user=a_password="),
    ],
)
def test_redact_url_removes_userinfo_and_secret_parameters(url, expected):
    assert redact_url(url) == expected


@given(PASSWORDS)
def test_redact_url_removes_every_character_of_any_password(password):
    assert redact_url(f"rtsp://admin:{password}@cam:554/live") == "rtsp://cam:554/live"
    assert "Ж" not in redact_url(f"http://cam:80/v?token={password.replace('&', '')}Ж")


@given(PASSWORDS, PASSWORDS)
def test_build_stream_url_round_trips_any_credentials(user, password):
    url = build_stream_url("RTSP://cam:554/live", user, password)
    parts = urlsplit(url)
    assert (unquote(parts.username), unquote(parts.password), parts.hostname) == (user, password, "cam")
    assert build_stream_url(url) == url


def test_build_stream_url_escapes_userinfo_in_the_url():
    assert build_stream_url(" rtsp://me:p@ss/w%23@cam/a ") == "rtsp://me:p%40ss%2Fw%23@cam/a"
    assert build_stream_url("rtsp://me@cam/a", password="x") == "rtsp://me:x@cam/a"


@pytest.mark.parametrize("url", ["http://cam:80/a@b", "http://me:x@cam.local/a@b", "http://me:x@cam?to=a@b"])
def test_build_stream_url_rejects_ambiguous_userinfo(url):
    with pytest.raises(BoxwrightError, match="unclear"):
        build_stream_url(url)


@pytest.mark.parametrize("text", ["file:///a.mp4", "concat:a|b", "C:\\a.mp4", "a.mp4"])
def test_build_stream_url_rejects_non_network_schemes(text):
    assert not is_stream_url(text)
    with pytest.raises(BoxwrightError, match="starts with"):
        build_stream_url(text)
