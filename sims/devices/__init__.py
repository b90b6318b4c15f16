"""The four reference devices of OTDP §12."""
