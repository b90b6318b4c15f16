"""State in time: integrators, filters and delays, which together make a plant.

Between two changes on the bench, every input is a known waveform. That stretch of time is an *epoch*. The
solver's steps depend only on the epoch's start and inputs, and levels between the steps are interpolated. So
no result depends on when anyone looks, or on how far time moves at once.
"""
