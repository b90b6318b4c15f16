"""A simulated Opentrons OT-2, modelled on what PyLabRobot's backend sends, not on the hardware."""
