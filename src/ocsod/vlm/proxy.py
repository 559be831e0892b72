"""The proxy that the environment names for a server.

aiohttp's own lookup runs in a thread for every request, and would send calls for loopback to the proxy too.
"""

import ipaddress
from dataclasses import dataclass
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from ocsod.schemas.errors import OcsodError


@dataclass(frozen=True)
class Proxy:
    url: URL
    variable: str

    def __str__(self) -> str:
        """The URL is left out, since it may hold a password."""
        return f"the proxy in {self.variable} (list the server in NO_PROXY to reach it directly)"


def proxy_for(endpoint: str) -> Proxy | None:
    server, proxies = URL(endpoint), getproxies()
    kind = server.scheme if server.scheme in proxies else "all"
    if (
        kind not in proxies
        or _is_this_machine(server.host or "")
        or proxy_bypass(f"{server.host}:{server.port}")
    ):
        return None
    variable, address = f"{kind.upper()}_PROXY", proxies[kind]
    try:
        url = URL(address if "://" in address else f"http://{address}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise OcsodError(
            f"{variable} is not the URL of an HTTP or HTTPS proxy. Correct it, or list "
            f"{server.host} in NO_PROXY."
        )
    return Proxy(url, variable)


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
