-- The intent to buy a batch. It is written after its lines, and synced before the provider is asked.
CREATE TABLE IF NOT EXISTS log_batches (
    batch VARCHAR, run VARCHAR, model VARCHAR, endpoint VARCHAR, model_id VARCHAR,
    created_at TIMESTAMP, lines INTEGER, tokens BIGINT, file VARCHAR,
    account VARCHAR  -- 32 bits of a hash: enough to notice that the API key has changed
);

-- A line's attempt has the id `<batch>-<line>`, so collecting twice books it once.
CREATE TABLE IF NOT EXISTS log_batch_lines (
    batch VARCHAR, line INTEGER, key VARCHAR, effort VARCHAR, worst_usd DOUBLE
);

CREATE TABLE IF NOT EXISTS log_batch_events (
    batch VARCHAR, recorded_at TIMESTAMP, state VARCHAR, remote_id VARCHAR, remote_state VARCHAR,
    reason VARCHAR
);

-- One row per Batch submission.
--
-- While it `is_open`, no run may buy its requests. `state` is
--   submitting   written down, and not known to have arrived
--   submitted    at the provider, whose own word for it is `remote_state`
--   cancelling   past its deadline
--   unaccounted  possibly paid for, but not to be found; see `reason`
--   collected    ended, and its results are stored
--   unsent       refused, or never arrived; nothing was bought
--   released     given up by the user
CREATE OR REPLACE VIEW batches AS
WITH latest AS (
    SELECT batch, max(remote_id) AS remote_id, arg_max(remote_state, recorded_at) AS remote_state,
           -- A closed batch stays closed, whatever a merged store says of it later.
           arg_max({'state': state, 'reason': reason},
                   (state IN ('collected', 'unsent', 'released'), recorded_at)) AS last,
           min(recorded_at) FILTER (state IN ('collected', 'unsent', 'released')) AS closed_at
    FROM log_batch_events GROUP BY batch
)
SELECT run, model, batch, coalesce(last.state, 'submitting') AS state, closed_at IS NULL AS is_open,
       lines, created_at,
       (epoch(coalesce(closed_at, make_timestamp(epoch_us(current_timestamp)))) - epoch(created_at))
           / 3600 AS age_hours,
       remote_id, remote_state, last.reason, endpoint, model_id
FROM log_batches LEFT JOIN latest USING (batch);

-- One row per Batch submission that is still out, as `status` prints them.
CREATE OR REPLACE VIEW open_batches AS
SELECT run, model, batch, concat_ws(': ', state, coalesce(reason, remote_state)) AS state, lines,
       round(age_hours, 1) AS age_hours, coalesce(remote_id, 'unknown') AS remote_id
FROM batches WHERE is_open ORDER BY created_at;

-- Internal: the requests that open batches claim.
CREATE OR REPLACE VIEW open_batch_keys AS
SELECT key, run, model, batch FROM log_batch_lines JOIN (FROM batches WHERE is_open) USING (batch);

-- Internal: what open batches count against a budget.
--
-- The worst case of the lines that are still out, or were given up, which counts against a budget.
CREATE OR REPLACE VIEW batch_holds AS
SELECT run, model, batch, sum(worst_usd) AS usd
FROM log_batch_lines JOIN (FROM batches WHERE is_open OR state = 'released') USING (batch)
WHERE batch || '-' || line NOT IN (SELECT attempt FROM log_attempts WHERE batch IS NOT NULL)
GROUP BY ALL;
