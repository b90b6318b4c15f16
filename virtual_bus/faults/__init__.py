"""Faults: what each kind does, and which messages it acts on."""
