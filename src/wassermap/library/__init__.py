"""The library of lots: spaces, backtest, ranking, blends and storage."""
