"""The control API and the live page. They wrap a `Bench`, which knows nothing of them."""

SERVER = "otdp-sim"
"""The Server header, by which the client tells a bench from any other web server."""
