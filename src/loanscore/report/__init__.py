"""Documents and their charts. Computes no statistic."""
