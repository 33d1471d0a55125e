"""Ranking, calibration and stability: arrays in, numbers out. 1 is bad."""
