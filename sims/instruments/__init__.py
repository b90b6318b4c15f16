"""The twelve classes of instrument of OTDP §14, and the parts that they share."""
