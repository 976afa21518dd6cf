-- Tables named log_* are append-only and private. The views are the documented interface.
-- Times are UTC. No table has a primary key: an index would have to fit in memory, and the
-- `folded` table already makes a replay of the journal idempotent.
-- Views use CASE, since an `if()` that DuckDB 2 has stored is unknown to DuckDB 1.

CREATE TABLE IF NOT EXISTS store_format (version INTEGER, definitions VARCHAR);
CREATE TABLE IF NOT EXISTS folded (segment VARCHAR);
-- Where the database was when it was last written, and so where its journal was.
CREATE TABLE IF NOT EXISTS home (path VARCHAR);
CREATE TABLE IF NOT EXISTS checksums (name VARCHAR, scope VARCHAR, rows BIGINT, total HUGEINT);

-- One row each time a run's manifest, inputs or list of requests changes.
CREATE TABLE IF NOT EXISTS log_revisions (
    run VARCHAR, revision VARCHAR, recorded_at TIMESTAMP, protocol_version INTEGER,
    change VARCHAR,  -- first, data, transport or substantive
    detail VARCHAR, design VARCHAR, simulated BOOLEAN, manifest VARCHAR,
    settings VARCHAR, hashes VARCHAR, facts VARCHAR, arms VARCHAR, code_version VARCHAR,
    inputs VARCHAR, listing VARCHAR,
    input_columns VARCHAR  -- the Python types seen in each column of the input rows
);

CREATE TABLE IF NOT EXISTS log_wanted (
    run VARCHAR, revision VARCHAR, id VARCHAR, model VARCHAR, effort VARCHAR, generation INTEGER,
    key VARCHAR, prompt_hash VARCHAR, labels VARCHAR, variant VARCHAR,
    input_row BIGINT, input_digest VARCHAR,
    row_fields VARCHAR  -- the output limit and neutral fields that its row sets for itself
);

-- Rows of log_wanted that a later revision dropped or replaced; `revision` is the row's own.
CREATE TABLE IF NOT EXISTS log_withdrawn (
    run VARCHAR, revision VARCHAR, id VARCHAR, model VARCHAR, effort VARCHAR, generation INTEGER,
    variant VARCHAR
);

CREATE TABLE IF NOT EXISTS log_prompts (
    prompt_hash VARCHAR, messages VARCHAR USING COMPRESSION zstd,
    -- In place of `messages`, for a prompt that is one cell of a row of log_inputs.
    input_digest VARCHAR, input_pointer VARCHAR
);

CREATE TABLE IF NOT EXISTS log_attempts (
    attempt VARCHAR, key VARCHAR, run VARCHAR, model VARCHAR, effort VARCHAR,
    batch VARCHAR, received_at TIMESTAMP, seconds DOUBLE, status INTEGER, outcome VARCHAR,
    reason VARCHAR, served_model VARCHAR, applied_effort VARCHAR, request_id VARCHAR,
    input_tokens BIGINT, cached_tokens BIGINT, cache_write_tokens BIGINT,
    output_tokens BIGINT, reasoning_tokens BIGINT, cost_usd DOUBLE,
    unconfirmed_usd DOUBLE,  -- the worst case of a call that may have been billed
    text VARCHAR USING COMPRESSION zstd, reasoning VARCHAR USING COMPRESSION zstd,
    body VARCHAR USING COMPRESSION zstd,
    body_base64 VARCHAR,  -- only for a body that is not UTF-8
    body_crc BIGINT,  -- of the whole body, where `text` or `reasoning` was cut out of it
    first_token_seconds DOUBLE, cache_saved_usd DOUBLE, logprobs VARCHAR USING COMPRESSION zstd,
    turn VARCHAR USING COMPRESSION zstd  -- a reply of tool calls, as an assistant message
);

-- Written before a call leaves under a cap. The attempt of the same id settles it.
CREATE TABLE IF NOT EXISTS log_holds (attempt VARCHAR, run VARCHAR, model VARCHAR, usd DOUBLE);

-- A `pending` row reopens a task after an amendment.
CREATE TABLE IF NOT EXISTS log_verdicts (
    run VARCHAR, key VARCHAR, decided_at TIMESTAMP, state VARCHAR, attempt VARCHAR,
    reason VARCHAR, check_version VARCHAR, repairs VARCHAR,
    text VARCHAR USING COMPRESSION zstd,  -- only when it differs from the attempt's
    tool_calls VARCHAR USING COMPRESSION zstd  -- those that were accepted
);

-- How each model's part of a run last ended; `reason` is NULL when nothing held it up.
CREATE TABLE IF NOT EXISTS log_stops (
    run VARCHAR, model VARCHAR, stopped_at TIMESTAMP, reason VARCHAR,
    kind VARCHAR  -- a value of dispatch.standing.Reason
);

-- Which rows of the snapshot table log_<name> a run uses. A NULL digest drops the part.
CREATE TABLE IF NOT EXISTS log_parts (
    run VARCHAR, name VARCHAR, part VARCHAR, digest VARCHAR, recorded_at TIMESTAMP
);

-- One row per run, with its latest manifest and settings.
CREATE OR REPLACE VIEW runs AS
SELECT run, design,
       simulated OR run IN (
           SELECT run FROM log_wanted
           SEMI JOIN (SELECT key FROM log_attempts WHERE served_model LIKE 'simulated%') USING (key)
       ) AS simulated,
       protocol_version, recorded_at,
       min(recorded_at) OVER (PARTITION BY run) AS started_at,
       manifest, settings, hashes, inputs, facts, arms, code_version
FROM log_revisions
QUALIFY row_number() OVER (PARTITION BY run ORDER BY recorded_at DESC) = 1;

-- One row per edit of a run after its first.
CREATE OR REPLACE VIEW amendments AS
SELECT run, protocol_version, recorded_at, change AS kind, detail, code_version
FROM log_revisions WHERE change IN ('transport', 'substantive');

-- Internal: the parts of frozen input tables that each run uses.
CREATE OR REPLACE VIEW snapshot_parts AS
SELECT * FROM (
    SELECT run, name, part, digest FROM log_parts
    QUALIFY row_number() OVER (PARTITION BY run, name, part ORDER BY recorded_at DESC) = 1
) WHERE digest IS NOT NULL;

-- Internal: the requests that each run wants now.
CREATE OR REPLACE VIEW wanted AS
SELECT * FROM log_wanted
ANTI JOIN log_withdrawn USING (run, revision, id, model, effort, generation, variant);

-- One row per prompt that was sent, with its messages as JSON.
CREATE OR REPLACE VIEW prompts AS
SELECT prompt_hash, messages FROM log_prompts WHERE input_digest IS NULL
UNION ALL
SELECT prompt_hash, '[{"role":"user","content":' || json_extract(input, input_pointer) || '}]'
FROM log_prompts JOIN log_inputs ON digest = input_digest;

-- Internal: `log_attempts`, with each body as it arrived. `holds_text`: it was rebuilt with `text`.
CREATE OR REPLACE VIEW whole_attempts AS
SELECT * REPLACE (CASE WHEN body_crc IS NULL THEN body ELSE replace(
    replace(body, chr(2), coalesce(to_json(reasoning)::VARCHAR, '')),
    chr(1), coalesce(to_json(text)::VARCHAR, '')
) END AS body), body_crc IS NOT NULL AND contains(body, chr(1)) AS holds_text
FROM log_attempts;

-- One row per reply or transport failure, with its raw body, tokens and price.
CREATE OR REPLACE VIEW attempts AS
SELECT * EXCLUDE (body_base64, body_crc, holds_text), from_base64(body_base64) AS body_bytes
FROM whole_attempts;

-- Internal: the verdict that stands for each run and key.
--
-- The first accepted answer is final, even if the clock was set back
-- before it came; otherwise the latest verdict stands. An answer whose reply was lost is none.
CREATE OR REPLACE VIEW verdicts AS
WITH backed AS NOT MATERIALIZED (
    FROM log_verdicts
    WHERE state NOT IN ('valid', 'repaired') OR attempt IS NULL
        OR hash(attempt) IN (SELECT hash(attempt) FROM log_attempts)
), repeated AS MATERIALIZED (
    -- Few keys are judged twice, so only those are ranked.
    SELECT hash(run, key) FROM log_verdicts GROUP BY 1 HAVING count(*) > 1
)
FROM backed WHERE hash(run, key) NOT IN (FROM repeated)
UNION ALL
FROM backed WHERE hash(run, key) IN (FROM repeated)
QUALIFY row_number() OVER (
    PARTITION BY run, key
    ORDER BY CASE WHEN state IN ('valid', 'repaired') THEN decided_at END NULLS LAST,
             state IN ('valid', 'repaired') DESC, decided_at DESC, attempt
) = 1;

-- One row per run that needs no more answers, such as a settled race. What it lacks is `skipped`.
CREATE OR REPLACE VIEW settled_runs AS
SELECT run FROM log_revisions GROUP BY run
HAVING arg_max(facts, recorded_at)::JSON ->> 'rest_skipped' = 'true';

-- One row per request that a run wants: `answers` without the text, and quicker to count.
CREATE OR REPLACE VIEW states AS
SELECT run, id, model, effort, generation, key,
       coalesce(nullif(state, 'pending'),
                CASE WHEN run IN (FROM settled_runs) THEN 'skipped' ELSE 'pending' END) AS state,
       reason, attempt, decided_at, labels, prompt_hash, variant
FROM wanted LEFT JOIN verdicts USING (run, key);

-- One row per request that a run wants, with its state and the accepted text.
CREATE OR REPLACE VIEW answers AS
SELECT w.run, w.id, w.model, w.effort, w.generation, w.key,
       coalesce(nullif(v.state, 'pending'),
                CASE WHEN w.run IN (FROM settled_runs) THEN 'skipped' ELSE 'pending' END) AS state,
       CASE WHEN v.state IN ('valid', 'repaired') THEN coalesce(v.text, a.text) END AS text,
       v.reason, v.attempt, a.received_at, w.labels, w.prompt_hash,
       w.variant, w.input_row, w.input_digest, v.tool_calls
FROM wanted AS w
LEFT JOIN verdicts AS v ON v.run = w.run AND v.key = w.key
LEFT JOIN log_attempts AS a ON a.attempt = v.attempt;

-- One row per repair of an accepted answer.
CREATE OR REPLACE VIEW repairs AS
SELECT run, id, model, effort, generation, key, attempt,
       unnest(from_json(repairs, '[{"rule": "VARCHAR", "detail": "VARCHAR"}]'), recursive := true),
       variant
FROM wanted JOIN verdicts USING (run, key) WHERE state = 'repaired';
