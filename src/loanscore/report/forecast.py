"""The forecast report."""

from loanscore.forecast.record import Forecast
from loanscore.forecast.states import StateModel
from loanscore.report import forecast_charts
from loanscore.report.page import render
from loanscore.report.panel import PANEL_WORDS


def forecast_report(forecast: Forecast, model: StateModel) -> str:
    return render(
        "forecast_report.html",
        title="Portfolio forecast",
        is_synthetic=forecast.panel.is_synthetic,
        **dict(forecast),
        model=model,
        cautions=forecast.cautions(model),
        charts=forecast_charts,
        **PANEL_WORDS,
    )
