"""The evidence of §11, simulated: cases that a descriptor calls for, and a seeded sweep.

A `subject` is a driver and a model. A `script` is what is done to them, a `session` plays it, and `checks`
judge the record. What the driver's protocol looks like is learnt in a `rehearsal`, never assumed.
"""
