"""Loan-month panels: samples of as-of months and what followed them, with macro data joined."""
