"""The cell file."""
