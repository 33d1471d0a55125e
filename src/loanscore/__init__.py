"""Mortgage default scorecards."""
