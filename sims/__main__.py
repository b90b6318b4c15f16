"""`python -m sims` is `otdp-sim`."""

from sims.cli import main

main(prog_name="otdp-sim")
