"""Simulated time, and the thread that moves it."""
