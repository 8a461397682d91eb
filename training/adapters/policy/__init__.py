"""Registers as input to a policy."""
