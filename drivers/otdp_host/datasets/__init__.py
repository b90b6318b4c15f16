"""The datasets of OTDP §14: manifests, the rules M01-M14, derived variables and conversion to numpy."""
