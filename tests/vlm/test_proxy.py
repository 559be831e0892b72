"""The server's name is never looked up here: the proxy, which is on loopback, answers for it."""

import asyncio
import base64
import os

import pytest

from ocsod.schemas.config.models import WriterConfig
from ocsod.schemas.errors import OcsodError
from ocsod.vlm.endpoint import EndpointBackend
from ocsod.vlm.proxy import proxy_for

MODELS = b'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"data": [{"id": "m"}]}'
NO_ENTRY = b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def start_through_proxy(monkeypatch):
    async def run(scheme, answer, seen):
        async def proxy(reader, writer):
            seen.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(answer)
            writer.close()

        async with await asyncio.start_server(proxy, "127.0.0.1") as server:
            port = server.sockets[0].getsockname()[1]
            monkeypatch.setenv(f"{scheme}_proxy", f"http://me:pa55word@127.0.0.1:{port}")
            monkeypatch.setenv("OCSOD_API_KEY", "s3cret")
            backend = EndpointBackend(WriterConfig(name="m", endpoints=[f"{scheme}://model.invalid/v1"]))
            try:
                await backend.start()
            finally:
                await backend.close()

    return lambda *arguments: asyncio.run(run(*arguments))


def test_a_call_goes_through_the_proxy_with_both_passwords(start_through_proxy):
    start_through_proxy("http", MODELS, seen := [])
    assert seen[0].startswith("GET http://model.invalid/v1/models ")
    assert "\nAuthorization: Bearer s3cret" in seen[0]
    assert f"\nProxy-Authorization: Basic {base64.b64encode(b'me:pa55word').decode()}" in seen[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_error_names_the_proxy_and_not_its_password(start_through_proxy, scheme):
    with pytest.raises(OcsodError, match=f"(?=.*407).*{scheme.upper()}_PROXY") as refusal:
        start_through_proxy(scheme, NO_ENTRY, seen := [])
    assert "pa55word" not in str(refusal.value)
    assert ("s3cret" in seen[0]) == (scheme == "http"), "a tunnel's proxy must not see the key"


@pytest.mark.parametrize(
    ("endpoint", "proxy"),
    [
        ("https://model.invalid/v1", "http://secure:3128"),
        ("http://gpu2:8000/v1", "http://any:3128"),
        ("http://gpu1:8000/v1", None),
        ("http://gpu.lab.invalid/v1", None),
        *((f"http://{host}:8000/v1", None) for host in ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")),
    ],
)
def test_this_machine_and_the_hosts_in_no_proxy_are_reached_directly(monkeypatch, endpoint, proxy):
    monkeypatch.setenv("HTTPS_PROXY", "secure:3128")
    monkeypatch.setenv("all_proxy", "http://any:3128")
    monkeypatch.setenv("NO_PROXY", "gpu1, .lab.invalid")
    found = proxy_for(endpoint)
    assert (found and str(found.url)) == proxy


def test_a_proxy_that_cannot_be_used_is_not_passed_over(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(OcsodError, match="ALL_PROXY is not the URL of an HTTP"):
        proxy_for("https://model.invalid/v1")
