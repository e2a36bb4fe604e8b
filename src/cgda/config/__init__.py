"""The parameters: their schema, their file, and starting values."""
