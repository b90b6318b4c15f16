"""The rest of a CAN bus, from a database that cantools has read."""
