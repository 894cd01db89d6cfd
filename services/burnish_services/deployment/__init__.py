"""Installing and running a cell: secrets, the broker's ACL, and service processes."""
