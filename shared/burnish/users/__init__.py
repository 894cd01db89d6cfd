"""The console's users: their roles, password hashes and file."""
