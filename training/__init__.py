"""Training recipes, data adapters and adapters for the registers. Needs the `train` extra."""
