"""The links: each is a wire protocol, an address and an endpoint. `registry.py` lists them."""
