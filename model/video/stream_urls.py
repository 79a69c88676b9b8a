"""Building the URLs of network streams, and redacting the credentials in them."""

import re
from urllib.parse import quote

from model.errors import BoxwrightError

# `file` is not allowed: a remote playlist must not reference local files.
STREAM_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,udp,rtp,srtp,rtmp,rtmps,crypto",
    "rtsp_flags": "prefer_tcp",
    "tls_verify": "1",
}

_STREAM_SCHEME = re.compile(r"\s*(?:rtsps?|rtmps?|https?)://", re.IGNORECASE)
_ANY_SCHEME = re.compile(r"\s*(?:[\w+.-]*:/+)?")
# A password may contain any character, so the userinfo extends to the last @. The third alternative
# matches partly typed userinfo, which looks like a host with a non-numeric port.
_USERINFO = re.compile(r"[^:]*:.*@|[^/?]*@|[^:/?\[]*(:\d*[^\d/?#\s].*)", re.DOTALL)
_SECRET_PARAMETER = re.compile(
    r"(?:(?:pas|psw|pwd|token|secret|key|auth|sig|credential|session)[\w-]{0,20}|\bpw?)=([^&]*)",
    re.IGNORECASE,
)
_HOST_AND_PATH = re.compile(r"[^:@/?]*[/?]")
_AMBIGUOUS_USERINFO = re.compile(r"^[^:@]*:\d+[/?]|@[^@/?.:]*[.:][^@/?]*[/?]|@[^@]*\?")


def is_stream_url(text: str) -> bool:
    """Return whether `text` starts with an RTSP, RTMP or HTTP scheme."""
    return _STREAM_SCHEME.match(text) is not None


def redact_url(url: str) -> str:
    """Remove the userinfo from `url`, and the values of parameters such as `password` and `token`."""
    redacted_indices: set[int] = set()
    scheme = _ANY_SCHEME.match(url)
    if userinfo := _USERINFO.match(url, scheme.end() if scheme else 0):
        redacted_indices.update(range(*userinfo.span(userinfo.lastindex or 0)))
    for parameter in _SECRET_PARAMETER.finditer(url):
        redacted_indices.update(range(*parameter.span(1)))
    return "".join(character for index, character in enumerate(url) if index not in redacted_indices).strip()


def build_stream_url(url: str, user: str = "", password: str = "") -> str:
    """Percent-encode the userinfo of `url`, so that FFmpeg cannot parse part of it as the host.

    A non-empty `user` or `password` overrides the one in `url`.
    """
    if not is_stream_url(url):
        raise BoxwrightError("A stream address starts with rtsp://, rtmp://, http:// or https://.")
    scheme, remainder = url.strip().split("://", 1)
    userinfo, _, host_and_path = remainder.rpartition("@")
    if _HOST_AND_PATH.match(userinfo):  # The @ belongs to the path or the query.
        userinfo = ""
        host_and_path = remainder
    elif _AMBIGUOUS_USERINFO.search(userinfo):
        # A wrong split would send the password to another host.
        raise BoxwrightError(
            "It is unclear where the login in this address ends. "
            "Use the Password field, and write any @ after the host as %40."
        )
    url_user, _, url_password = quote(userinfo, safe=":%").partition(":")
    user = quote(user, safe="") or url_user
    password = quote(password, safe="") or url_password
    if not user and not password:
        return f"{scheme.lower()}://{host_and_path}"
    # An unescaped @ in the path would make the result ambiguous.
    return f"{scheme.lower()}://{user}:{password}@{host_and_path.replace('@', '%40')}"
