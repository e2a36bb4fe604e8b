"""The losses that the one loop can train with."""
