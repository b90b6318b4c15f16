"""An OTDP adapter for each of the twelve simulated instruments. They use only the services of §8 and §14."""
