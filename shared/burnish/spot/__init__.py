"""Laser beam centre estimation in camera frames, including truncated and occluded beams."""
