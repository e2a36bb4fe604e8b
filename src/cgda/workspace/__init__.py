"""The commands that act on a workspace."""
