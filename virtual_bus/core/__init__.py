"""The one pipeline between a link and a device."""
