"""Tables and charts for Prefect's UI. They hold totals only, and users' text stays text."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from prefect.artifacts import create_image_artifact, create_table_artifact

from loanscore.report.charts import ks_curves
from loanscore.scorecard.evaluation import Evaluation
from loanscore.scorecard.population import Population


def publish_table(key: str, title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """`title` is read as Markdown, so it must be our own words. Cells are shown as plain text."""
    table = [
        {k: round(v, 6) if isinstance(v, float) else v for k, v in row.items()} for row in rows
    ]
    if table:
        create_table_artifact(table, key=_key(key), description=title)


def publish_chart(key: str, title: str, svg: str) -> None:
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    create_image_artifact(address, key=_key(key), description=title)


def publish_waterfall(population: Population) -> None:
    rows = [step.model_dump() | {"bad_rate": step.bad_rate} for step in population.waterfall]
    publish_table("waterfall", titled("From raw rows to the sample", population.is_synthetic), rows)


def publish_evaluations(evaluations: Mapping[str, Evaluation], is_synthetic: bool) -> None:
    rows = [{"sample": name, **found.headline()} for name, found in evaluations.items()]
    publish_table("performance", titled("KS and AUC by sample", is_synthetic), rows)
    for name, found in evaluations.items():
        title = titled(f"Expected against actual: {name.replace('_', ' ')}", is_synthetic)
        publish_table(f"deciles-{name}", title, [asdict(band) for band in found.band_rows])
    publish_chart("ks-chart", titled("KS curves", is_synthetic), ks_curves(evaluations))


def titled(title: str, is_synthetic: bool) -> str:
    return title + " (synthetic data)" * is_synthetic


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())
