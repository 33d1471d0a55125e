"""Divide the labelled loans into samples."""

from pathlib import Path

from loanscore.conf.settings import Settings
from loanscore.scorecard import splitting
from loanscore.scorecard.population import load_loans, save_loans
from loanscore.scorecard.registry import ModelFolder
from loanscore.tasks.artifacts import publish_waterfall
from loanscore.tasks.stage import stage


@stage("split")
def split(labelled: Path, settings: Settings, draft: Path) -> Path:
    loans, population = splitting.split(*load_loans(labelled), settings)
    publish_waterfall(population)
    return save_loans(loans, population, ModelFolder(draft).sample)
