"""Reading footage and calibrations; writing results."""
