"""The clock `auto`, inside the user's program: simulated time jumps whenever all of its threads wait.

Each replaced call that could block first waits, on simulated time, until the real call would not block. Then
it makes the real call, so results and errors are Python's own. Only the program's threads are affected.
"""
