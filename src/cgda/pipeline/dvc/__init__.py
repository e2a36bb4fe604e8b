"""Running a stage for DVC."""
