"""The device side of the protocols that several models share."""
