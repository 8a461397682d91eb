"""One `Objective` for each method, and a YAML of its defaults."""
