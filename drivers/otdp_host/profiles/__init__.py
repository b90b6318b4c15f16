"""The class profiles of §14: what `invoke` takes and gives, and the checks C01-C12 around it."""
