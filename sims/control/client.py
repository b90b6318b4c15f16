"""Calls a running bench's control API."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from sims.control import SERVER
from sims.control.access import token
from sims.files.registry import running
from virtual_bus.errors import BenchError

TIMEOUT_S = 10
"""The timeout of every call except `advance`, which takes as long as the simulation needs, and `stop`."""
_TIMEOUTS_S = {"advance": None, "stop": 60}


class Client:
    def __init__(self, url: str | None) -> None:
        """Without a `url`, use the user's running bench, of which there must be exactly one."""
        urls = [url] if url else running()
        if not urls:
            raise BenchError("no bench is running; start one with otdp-sim up, or name one with --control")
        if len(urls) > 1:
            raise BenchError(f"{len(urls)} benches are running; choose with --control: {', '.join(urls)}")
        self.url = urls[0] if "://" in urls[0] else f"http://{urls[0]}"
        if not self.url.lower().startswith("http://"):
            raise BenchError(f"{self.url} is not a control address, which starts with http://")

    def call(self, method: str, *path: object, body: object = None, **query: object) -> Any:
        route = "/".join(quote(str(step), safe="", errors="replace") for step in path)
        payload = None if body is None else json.dumps(body, default=str)
        timeout = _TIMEOUTS_S.get(route, TIMEOUT_S)
        headers = {"Authorization": f"Bearer {secret}"} if (secret := token()) else {}
        try:
            with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=timeout)) as connection:
                target = f"/api/v1/{route}?{urlencode(query, errors='replace')}"
                connection.request(method, target, payload, headers)
                response = connection.getresponse()
                if response.getheader("Server") != SERVER:
                    raise ValueError("that is some other web server")
                answer = json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            raise BenchError(f"no bench answers at {self.url}: {error}") from None
        if response.status != 200:
            raise BenchError(answer["error"])
        return answer
