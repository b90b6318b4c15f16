"""The folder that goes on a program's PYTHONPATH. Any Python may run its files, however old it is."""
