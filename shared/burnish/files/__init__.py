"""Table and image I/O."""
