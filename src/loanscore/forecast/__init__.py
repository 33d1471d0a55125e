"""Monthly state models, scenarios and the forecasts that they make."""
