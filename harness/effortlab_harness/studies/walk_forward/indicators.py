"""RSI and MACD as R's TTR defines them, on date x ticker frames with gaps only at the start."""

import pandas as pd


def rsi(close: pd.DataFrame, days: int = 14) -> pd.DataFrame:
    """Wilder's relative strength index; undefined while a price has never moved."""
    change = close.diff()
    gain = _smoothed(change.clip(lower=0), days, alpha=1 / days)
    loss = _smoothed(-change.clip(upper=0), days, alpha=1 / days)
    return 100 * gain / (gain + loss)


def macd(close: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The MACD(12, 26, 9) line, its signal and their difference, in price units."""
    line = _ema(close, 12) - _ema(close, 26)
    signal = _ema(line, 9)
    return line, signal, line - signal


def _ema(values: pd.DataFrame, days: int) -> pd.DataFrame:
    return _smoothed(values, days, alpha=2 / (days + 1))


def _smoothed(values: pd.DataFrame, days: int, alpha: float) -> pd.DataFrame:
    # pandas would start from the first value; the convention starts from the first full mean.
    mean = values.rolling(days).mean()
    seeded = values.where(mean.shift().notna(), mean)
    return seeded.ewm(alpha=alpha, adjust=False).mean()
