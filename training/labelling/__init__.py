"""Raw video to training labels. They are model-labelled, and most doubtful footage is rejected."""

LABELS_FILE = "labels.json"
"""Beside the labels: which model made them, and under what licence."""
