"""Buckets and splits."""
