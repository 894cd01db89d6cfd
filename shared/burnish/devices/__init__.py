"""Protocols, settings and drivers for cameras, gantries and lasers."""
