"""All that depends on the operating system. No other package calls it directly."""
