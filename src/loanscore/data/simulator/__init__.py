"""Synthetic loans, written in the agencies' layouts."""
