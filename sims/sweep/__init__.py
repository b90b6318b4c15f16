"""Runs a program once for each message and each fault, and says what became of it.

`trial.py` is one run, as the bench sees it. `search.py` decides which runs to make, `outcomes.py` judges
each, and `report.py` prints the findings. The command line and the pytest plugin each supply the function
that runs their kind of program.
"""
