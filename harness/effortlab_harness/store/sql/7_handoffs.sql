-- Work whose records are, for a time, outside this database. A row whose `state` is `out` is written
-- before anything is bought. One that is `collected` or `released` closes the handoff for good.
CREATE TABLE IF NOT EXISTS log_handoffs (
    handoff VARCHAR, run VARCHAR, recorded_at TIMESTAMP, state VARCHAR,
    kind VARCHAR,  -- journal (this store's own), store (another, such as a shard's) or dask
    place VARCHAR,  -- the store's path, or the scheduler's address
    part VARCHAR,  -- I/N, for a shard
    home VARCHAR,  -- in a shard's own store: the store whose answers it did not buy again
    model VARCHAR,  -- the dearest, under which a release is booked
    usd DOUBLE  -- the most that the job can have spent at that place, once this work has ended
);

-- The requests that a shard was given, so that no run of another name buys them meanwhile.
CREATE TABLE IF NOT EXISTS log_shard_keys (run VARCHAR, part VARCHAR, key VARCHAR);

-- One row per shard, Dask run or journal whose records this database does not hold in full.
CREATE OR REPLACE VIEW open_handoffs AS
SELECT handoff, any_value(run) AS run, min(kind) AS kind, any_value(place) AS place,
       any_value(part) AS part, any_value(model) AS model, arg_max(usd, recorded_at) AS usd,
       min(recorded_at) AS created_at
FROM log_handoffs GROUP BY handoff HAVING bool_and(state = 'out');
