"""The Burnish services and the `burnish` command."""
