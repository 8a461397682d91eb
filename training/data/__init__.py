"""Data adapters. Each kind of data is a `Source`, and all give the same `Sample`."""
