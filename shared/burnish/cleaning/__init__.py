"""Laser cleaning: tiling, parameter selection and closed-loop verification."""
