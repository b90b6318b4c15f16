"""Calls a running bench's control API."""

import json
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from sims.control.registry import running
from virtual_bus.errors import BenchError


class Client:
    def __init__(self, url: str | None) -> None:
        """With no address, the user's only running bench."""
        urls = [url] if url else running()
        if not urls:
            raise BenchError("no bench is running; start one with otdp-sim up, or name one with --control")
        if len(urls) > 1:
            raise BenchError(f"{len(urls)} benches are running; choose with --control: {', '.join(urls)}")
        self.url = urls[0] if "://" in urls[0] else f"http://{urls[0]}"

    def call(self, method: str, *path: object, body: object = None, **query: object) -> Any:
        route = "/".join(quote(str(step), safe="", errors="replace") for step in path)
        try:
            connection = HTTPConnection(urlsplit(self.url).netloc)
            try:
                payload = None if body is None else json.dumps(body, default=str)
                connection.request(method, f"/api/v1/{route}?{urlencode(query)}", payload)
                response = connection.getresponse()
                answer = json.load(response)
            finally:
                connection.close()
        except (OSError, HTTPException, ValueError) as error:
            raise BenchError(f"no bench answers at {self.url}: {error}") from None
        if response.status != 200:
            raise BenchError(answer["error"])
        return answer
