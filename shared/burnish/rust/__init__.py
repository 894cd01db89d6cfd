"""Finding rust in a colour image, and grading it A to D."""
