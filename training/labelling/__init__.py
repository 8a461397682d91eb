"""Raw video to training labels. They are model-labelled, and most doubtful footage is rejected."""
