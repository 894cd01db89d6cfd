import pytest

from burnish.redaction import redact_text, redact_url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://host:8086", "http://host:8086"),
        ("http://admin:hunter2@host:8086/path", "http://host:8086/path"),
        ("rtsp://admin:p@ss/w#rd 1@host/stream", "rtsp://host/stream"),
        ("http://host/video?user=admin&password=hunter2", "http://host/video"),
        ("http://admin:what?@host", "http://"),
        ("admin:hunter2@host", "host"),
        ("rtsp://host:554/user=admin_password=hunter2_channel=1.sdp", "rtsp://host:554/"),
        ("rtsp://host/live/user=admin&password=a@hunter2", "rtsp://"),
    ],
)
def test_credentials_are_removed(url, expected):
    assert redact_url(url) == expected


def test_text_around_a_url_is_preserved():
    text = "cannot open 'rtsp://admin:hunter2@host/1': is it on? Ask me@plant."
    assert redact_text(text) == "cannot open 'rtsp://host/1': is it on? Ask me@plant."
