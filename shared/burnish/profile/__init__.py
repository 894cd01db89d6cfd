"""Laser-line profiles: outlier removal, ellipse fitting and tube ovality."""
