"""Training the sky head."""
