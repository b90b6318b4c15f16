"""The `sim_driver` fixture."""
