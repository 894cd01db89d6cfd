"""The operating system account, which commands record by default."""

import getpass
import os


def get_account_name() -> str:
    """Return the name of the operating system account that runs this process."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user often has no name.
        return f"user {os.getuid()}"
