"""Synthetic mortgages with a known true risk, as frames or as files in the agencies' layouts."""

from loanscore.data.simulator.release import LAYOUTS, simulate, simulate_loans

__all__ = ["LAYOUTS", "simulate", "simulate_loans"]
