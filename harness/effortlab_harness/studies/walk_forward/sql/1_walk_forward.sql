-- The walk-forward study: the inputs that it froze, and its answers as one score for each name.
-- Training windows overlap almost wholly, so features are stored once, before scaling, beside
-- each window's moments. `walk_features` puts the two together.

CREATE TABLE IF NOT EXISTS log_walk_unscaled (
    digest VARCHAR, date DATE, ticker VARCHAR,
    mom_2 DOUBLE, mom_5 DOUBLE, mom_10 DOUBLE, mom_20 DOUBLE, vol_5 DOUBLE, vol_20 DOUBLE,
    rev_5 DOUBLE, volchg_5 DOUBLE, drawdown_20 DOUBLE, rsi_14 DOUBLE, macd DOUBLE,
    macd_signal DOUBLE, macd_hist DOUBLE, mom_2_xrank DOUBLE, mom_5_xrank DOUBLE,
    mom_10_xrank DOUBLE, mom_20_xrank DOUBLE, vol_5_xrank DOUBLE, vol_20_xrank DOUBLE,
    rev_5_xrank DOUBLE, volchg_5_xrank DOUBLE, drawdown_20_xrank DOUBLE, rsi_14_xrank DOUBLE,
    macd_xrank DOUBLE, macd_signal_xrank DOUBLE, macd_hist_xrank DOUBLE, mkt_mean_mom_5 DOUBLE,
    mkt_mean_mom_20 DOUBLE, mkt_mean_vol_20 DOUBLE
);

-- `month` is the first day of a test window. Universe U holds the names of rank 1 to U.
CREATE TABLE IF NOT EXISTS log_walk_universes (
    digest VARCHAR, month DATE, train_start DATE, train_end DATE, test_start DATE, test_end DATE,
    ticker VARCHAR, rank INTEGER, liquidity DOUBLE
);

-- Over the training window. `statistic` is mean or sd.
CREATE TABLE IF NOT EXISTS log_walk_moments (
    digest VARCHAR, month DATE, ticker VARCHAR, statistic VARCHAR,
    mom_2 DOUBLE, mom_5 DOUBLE, mom_10 DOUBLE, mom_20 DOUBLE, vol_5 DOUBLE, vol_20 DOUBLE,
    rev_5 DOUBLE, volchg_5 DOUBLE, drawdown_20 DOUBLE, rsi_14 DOUBLE, macd DOUBLE,
    macd_signal DOUBLE, macd_hist DOUBLE
);

-- Fractions, on every session; NULL where a name has no return.
CREATE TABLE IF NOT EXISTS log_walk_returns (
    digest VARCHAR, date DATE, ticker VARCHAR, close_to_close DOUBLE, open_to_close DOUBLE
);

-- One row per session and ticker of a walk-forward study, with its features unscaled.
CREATE OR REPLACE VIEW walk_unscaled AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_walk_unscaled AS t USING (digest)
WHERE p.name = 'walk_unscaled';

-- One row per window and ticker. Universe U is `rank <= U`.
CREATE OR REPLACE VIEW walk_universes AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_walk_universes AS t USING (digest)
WHERE p.name = 'walk_universes';

-- One row per window and statistic that scales the features.
CREATE OR REPLACE VIEW walk_moments AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_walk_moments AS t USING (digest)
WHERE p.name = 'walk_moments';

-- One row per session and ticker of a walk-forward study, with its returns.
CREATE OR REPLACE VIEW walk_returns AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_walk_returns AS t USING (digest)
WHERE p.name = 'walk_returns';

-- One row per window (`month`), date and ticker, scaled as the baselines and the models get them.
-- `sample` is `train` or `test`.
CREATE OR REPLACE VIEW walk_features AS
SELECT run, month, u.rank, f.date, ticker,
       CASE WHEN f.date <= u.train_end THEN 'train' ELSE 'test' END AS sample,
       (f.mom_2 - mean.mom_2) / sd.mom_2 AS mom_2,
       (f.mom_5 - mean.mom_5) / sd.mom_5 AS mom_5,
       (f.mom_10 - mean.mom_10) / sd.mom_10 AS mom_10,
       (f.mom_20 - mean.mom_20) / sd.mom_20 AS mom_20,
       (f.vol_5 - mean.vol_5) / sd.vol_5 AS vol_5,
       (f.vol_20 - mean.vol_20) / sd.vol_20 AS vol_20,
       (f.rev_5 - mean.rev_5) / sd.rev_5 AS rev_5,
       (f.volchg_5 - mean.volchg_5) / sd.volchg_5 AS volchg_5,
       (f.drawdown_20 - mean.drawdown_20) / sd.drawdown_20 AS drawdown_20,
       (f.rsi_14 - mean.rsi_14) / sd.rsi_14 AS rsi_14,
       (f.macd - mean.macd) / sd.macd AS macd,
       (f.macd_signal - mean.macd_signal) / sd.macd_signal AS macd_signal,
       (f.macd_hist - mean.macd_hist) / sd.macd_hist AS macd_hist,
       COLUMNS('_xrank$|^mkt_mean_')
FROM walk_universes AS u
JOIN (FROM walk_moments WHERE statistic = 'mean') AS mean USING (run, month, ticker)
JOIN (FROM walk_moments WHERE statistic = 'sd') AS sd USING (run, month, ticker)
JOIN walk_unscaled AS f USING (run, ticker)
WHERE f.date BETWEEN u.train_start AND u.test_end
    AND (f.date <= u.train_end OR f.date >= u.test_start);

-- One row per arm, universe, horizon, date and ticker. `imputed` marks a score that no model gave.
--
-- Intention to treat: a task with no usable answer scores 0 throughout. A name left out of a
-- usable answer gets the median of the others, which is neutral on any scale.
CREATE OR REPLACE VIEW walk_scores AS
WITH finished AS (
    SELECT run, model, effort, state, try_cast(labels ->> 'date' AS DATE) AS date,
           try_cast(labels ->> 'universe' AS INTEGER) AS universe,
           try_cast(labels ->> 'horizon' AS INTEGER) AS horizon,
           from_json(labels -> 'tickers', '["VARCHAR"]') AS tickers,
           list_transform(string_split(text, chr(10)), lambda l: string_split(l, chr(9))) AS lines
    FROM answers SEMI JOIN (SELECT run FROM runs WHERE design = 'walk-forward') USING (run)
    WHERE state IN ('valid', 'repaired', 'invalid', 'rejected')
), aligned AS (
    SELECT * EXCLUDE (lines, answered), list_transform(
        tickers, lambda t: try_cast(lines[list_position(answered, t)][2] AS DOUBLE)
    ) AS given
    FROM (SELECT *, list_transform(lines, lambda l: l[1]) AS answered FROM finished)
)
SELECT run, model, effort, universe, horizon, date, ticker, coalesce(given, middle, 0) AS score,
       given IS NULL AS imputed, state
FROM (
    SELECT * EXCLUDE (tickers, given), unnest(tickers) AS ticker, unnest(given) AS given,
           list_median(given) AS middle
    FROM aligned
);
