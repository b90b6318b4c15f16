"""Checks against benchweave-sdk, an independent OTDP implementation. Run them with `tox -e oracle`."""
