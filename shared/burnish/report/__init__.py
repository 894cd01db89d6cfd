"""One part's record as a self-contained HTML page, with no script or external resource."""
