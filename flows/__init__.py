"""Prefect flows: the order of the stages, nothing else."""

import loanscore.tasks  # noqa: F401  It turns Prefect's telemetry off.
