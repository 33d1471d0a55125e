"""Measure a model: a new one on its own samples, or a frozen one on later loans."""

from pathlib import Path

from loanscore.conf.settings import Settings
from loanscore.scorecard.assessment import assess
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.population import load_loans
from loanscore.scorecard.registry import ModelFolder
from loanscore.scorecard.validation import validate
from loanscore.tasks.artifacts import publish_evaluations, publish_table, publish_waterfall, titled
from loanscore.tasks.stage import stage, tell


@stage("evaluate")
def evaluate(model: Path, settings: Settings) -> Path:
    tell("Testing the model")
    folder = ModelFolder(model.parent)
    loans, population = load_loans(folder.sample)
    card, assessment = assess(Scorecard.load(model), loans, population, settings)
    card.save(model)
    publish_evaluations(card.evaluations, population.is_synthetic)
    rows = [
        {
            "term": found.name,
            "estimate": found.estimate.value,
            "std_error": found.estimate.std_error,
        }
        for found in assessment.readings.coefficients
    ]
    publish_table("coefficients", titled("Coefficients", population.is_synthetic), rows)
    return assessment.save(folder.assessment)


@stage("evaluate")
def evaluate_later(labelled: Path, model: Path, settings: Settings, draft: Path) -> Path:
    card, (loans, population) = Scorecard.load(model), load_loans(labelled)
    validation = validate(card, loans, population, settings)
    publish_waterfall(population)
    publish_evaluations(validation.beside(card), population.is_synthetic)
    return validation.save(draft / "validation.json")
