"""Liquid handling from an offline protocol manifest: check it, dry-run a worklist on it, or serve it.

All three share one deck (`manifest` and `wells`) and one `ledger`. Nothing here connects to a robot.
"""
