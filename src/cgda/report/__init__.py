"""The pages and their figures, from arrays and dicts."""
