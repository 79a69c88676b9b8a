"""Applies seeded mutations to valid files, and checks that each loads or is rejected with a clear error."""
