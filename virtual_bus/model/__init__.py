"""What a model's author touches: base classes, values, commands, framers and frames."""
