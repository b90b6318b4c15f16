"""The class profiles of OTDP §14: what `invoke` takes and gives, and the checks of rules C01-C12."""
