"""Prefect tasks, a module a stage: read the workspace, call the library, write, publish."""
