"""Simulated devices, scenes and data sets, which share one simulated world."""
