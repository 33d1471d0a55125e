"""Drift verdicts and blind spots, on scored loans. 1 is bad."""
