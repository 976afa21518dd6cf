-- The cohort study: the inputs that it froze, and its answers as one score for each asset.

CREATE TABLE IF NOT EXISTS log_members (
    digest VARCHAR, formation_date DATE, chunk INTEGER, asset VARCHAR, ticker VARCHAR,
    sector VARCHAR
);

-- Ranks in [-1, 1] as of the previous close. The prompt gives them in hundredths.
CREATE TABLE IF NOT EXISTS log_features (
    digest VARCHAR, formation_date DATE, ticker VARCHAR,
    return_1_now DOUBLE, return_1_mean5 DOUBLE, return_1_mean20 DOUBLE, return_1_change20 DOUBLE,
    momentum_5_now DOUBLE, momentum_5_mean5 DOUBLE, momentum_5_mean20 DOUBLE,
    momentum_5_change20 DOUBLE,
    momentum_21_now DOUBLE, momentum_21_mean5 DOUBLE, momentum_21_mean20 DOUBLE,
    momentum_21_change20 DOUBLE,
    momentum_63_now DOUBLE, momentum_63_mean5 DOUBLE, momentum_63_mean20 DOUBLE,
    momentum_63_change20 DOUBLE,
    momentum_126_now DOUBLE, momentum_126_mean5 DOUBLE, momentum_126_mean20 DOUBLE,
    momentum_126_change20 DOUBLE,
    momentum_252_now DOUBLE, momentum_252_mean5 DOUBLE, momentum_252_mean20 DOUBLE,
    momentum_252_change20 DOUBLE,
    volatility_5_now DOUBLE, volatility_5_mean5 DOUBLE, volatility_5_mean20 DOUBLE,
    volatility_5_change20 DOUBLE,
    volatility_21_now DOUBLE, volatility_21_mean5 DOUBLE, volatility_21_mean20 DOUBLE,
    volatility_21_change20 DOUBLE,
    volatility_63_now DOUBLE, volatility_63_mean5 DOUBLE, volatility_63_mean20 DOUBLE,
    volatility_63_change20 DOUBLE,
    downside_volatility_21_now DOUBLE, downside_volatility_21_mean5 DOUBLE,
    downside_volatility_21_mean20 DOUBLE, downside_volatility_21_change20 DOUBLE,
    volume_ratio_21_now DOUBLE, volume_ratio_21_mean5 DOUBLE, volume_ratio_21_mean20 DOUBLE,
    volume_ratio_21_change20 DOUBLE,
    dollar_volume_21_now DOUBLE, dollar_volume_21_mean5 DOUBLE, dollar_volume_21_mean20 DOUBLE,
    dollar_volume_21_change20 DOUBLE,
    amihud_21_now DOUBLE, amihud_21_mean5 DOUBLE, amihud_21_mean20 DOUBLE,
    amihud_21_change20 DOUBLE,
    intraday_return_now DOUBLE, intraday_return_mean5 DOUBLE, intraday_return_mean20 DOUBLE,
    intraday_return_change20 DOUBLE,
    trading_range_now DOUBLE, trading_range_mean5 DOUBLE, trading_range_mean20 DOUBLE,
    trading_range_change20 DOUBLE,
    price_level_now DOUBLE, price_level_mean5 DOUBLE, price_level_mean20 DOUBLE,
    price_level_change20 DOUBLE
);

-- Fractions, NULL where unknown. `close_to_close` includes any delisting return.
CREATE TABLE IF NOT EXISTS log_returns (
    digest VARCHAR, date DATE, ticker VARCHAR, close_to_close DOUBLE, open_to_close DOUBLE,
    missing BOOLEAN, delisted BOOLEAN
);

CREATE TABLE IF NOT EXISTS log_rival_scores (
    digest VARCHAR, rival VARCHAR, formation_date DATE, ticker VARCHAR, score DOUBLE
);

-- The user's own numbers. Of `kind` feature and stock, what was known on each formation date;
-- of benchmark, factor and monthly_factor, returns as fractions, with no ticker.
CREATE TABLE IF NOT EXISTS log_own_values (
    digest VARCHAR, kind VARCHAR, name VARCHAR, date DATE, ticker VARCHAR, value DOUBLE
);

-- One row per value from your own files. Features, costs and market values are as known on each
-- formation date. Factors and the benchmark have no ticker.
CREATE OR REPLACE VIEW own_values AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_own_values AS t USING (digest) WHERE p.name = 'own_values';

-- One row per active stock and formation date.
CREATE OR REPLACE VIEW members AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_members AS t USING (digest) WHERE p.name = 'members';

-- One row per active stock and formation date. Each feature has `_now`, `_mean5`, `_mean20` and
-- `_change20`.
CREATE OR REPLACE VIEW features AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_features AS t USING (digest) WHERE p.name = 'features';

-- One row per eligible stock and session, from 300 sessions before `start` to the last exit.
CREATE OR REPLACE VIEW returns AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_returns AS t USING (digest) WHERE p.name = 'returns';

-- One row per score of a free rival.
CREATE OR REPLACE VIEW rival_scores AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_rival_scores AS t USING (digest) WHERE p.name = 'rival_scores';

-- One row per cohort task and arm.
CREATE OR REPLACE VIEW cohort_tasks AS
SELECT run, id, model, effort, labels ->> 'condition' AS condition, generation,
       try_cast(labels ->> 'formation_date' AS DATE) AS formation_date,
       try_cast(labels ->> 'chunk' AS INTEGER) AS chunk, state, reason, key,
       coalesce(list_contains(audit_dates, labels ->> 'formation_date'), false) AS audit, variant
FROM states
JOIN (
    SELECT run, from_json(facts -> 'audit_dates', '["VARCHAR"]') AS audit_dates
    FROM runs WHERE design = 'cohorts'
) USING (run)
WHERE (labels ->> 'chunk') IS NOT NULL;

-- One row per asset in a finished cohort task, for each arm and generation.
--
-- Intention to treat: an asset with no usable answer stays in, as zeros marked `imputed`.
CREATE OR REPLACE VIEW scores AS
WITH finished AS (
    SELECT run, model, effort, variant, generation, state, labels ->> 'condition' AS condition,
           try_cast(labels ->> 'formation_date' AS DATE) AS formation_date,
           try_cast(labels ->> 'chunk' AS INTEGER) AS chunk,
           try(from_json(text, '{"items": [{
               "asset": "VARCHAR", "score": "DOUBLE", "confidence": "DOUBLE",
               "materiality": "DOUBLE", "uncertainty": "DOUBLE", "abstain": "BOOLEAN"
           }]}')).items AS items
    FROM answers SEMI JOIN (SELECT run FROM runs WHERE design = 'cohorts') USING (run)
    WHERE state IN ('valid', 'repaired', 'invalid', 'rejected')
), chunks AS (
    SELECT run, formation_date, chunk, list(asset) AS assets, list(ticker) AS tickers
    FROM members GROUP BY ALL
), aligned AS (
    SELECT * EXCLUDE (items, assets, tickers), unnest(assets) AS asset, unnest(tickers) AS ticker,
           unnest(list_transform(assets, lambda a: items[list_position(answered, a)])) AS item
    FROM (SELECT *, list_transform(items, lambda i: i.asset) AS answered FROM finished)
    JOIN chunks USING (run, formation_date, chunk)
)
SELECT run, model, effort, condition, generation, formation_date, asset, ticker,
       coalesce(item.score, 0) AS score, coalesce(item.confidence, 0) AS confidence,
       coalesce(item.materiality, 0) AS materiality, coalesce(item.uncertainty, 0) AS uncertainty,
       coalesce(item.abstain, false) AS abstain, item IS NULL AS imputed, chunk, state, variant
FROM aligned;
