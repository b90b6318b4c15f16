"""Runs a program once for each message and each fault, and says what became of it.

`trial.py` is one run, as the bench sees it. `search.py` decides which runs to make, `outcomes.py` judges
each, and `report.py` prints the findings. `folder.py` and `formats.py` read the files that a run writes, and
`saved.py` and `computed.py` look for wrong results in them.

The command line and the pytest plugin each supply the function that runs their kind of program.
"""
