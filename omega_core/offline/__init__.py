"""Running recorded footage through the pipeline, writing the results, and scoring them."""
