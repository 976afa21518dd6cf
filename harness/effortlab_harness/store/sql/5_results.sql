-- The input rows of jobs that have them, each stored once. A digest is 16 digits of the
-- SHA-256 of `input`, then 16 of that of the row's id.
CREATE TABLE IF NOT EXISTS log_inputs (digest VARCHAR, input VARCHAR USING COMPRESSION zstd);

-- Internal: each input row once.
CREATE OR REPLACE VIEW stored_inputs AS SELECT digest, input FROM log_inputs;

-- One row per request that a run wants: `answers` with its input row, reply, reasoning, tokens,
-- dollars and seconds, re-asks included. `reply` is NULL where the text is not JSON.
-- For a reply of tool calls, `tool_calls` lists each `name` and `arguments`, and `turn` is the
-- reply as a message for a later step.
CREATE OR REPLACE VIEW results AS
SELECT w.run, w.id, w.model, w.effort, w.variant, w.generation, w.state,
       i.input::JSON AS input, try_cast(w.text AS JSON) AS reply, w.text, w.reason,
       a.reasoning, a.logprobs::JSON AS logprobs,
       u.input_tokens, u.output_tokens, u.reasoning_tokens, u.cost_usd, u.seconds,
       w.key, w.attempt, w.received_at, w.labels, w.prompt_hash, w.input_row,
       w.tool_calls::JSON AS tool_calls,
       CASE WHEN w.tool_calls IS NOT NULL THEN concat(
           '{"model":', to_json(w.model), ',"effort":', to_json(w.effort), ',', a.turn[2:]
       )::JSON END AS turn
FROM answers AS w
LEFT JOIN log_inputs AS i ON i.digest = w.input_digest
LEFT JOIN log_attempts AS a ON a.attempt = w.attempt
LEFT JOIN (
    SELECT run, key, sum(input_tokens)::BIGINT AS input_tokens,
           sum(output_tokens)::BIGINT AS output_tokens,
           sum(reasoning_tokens)::BIGINT AS reasoning_tokens, sum(cost_usd) AS cost_usd,
           sum(seconds) AS seconds
    FROM charges GROUP BY ALL
) AS u ON u.run = w.run AND u.key = w.key;

-- One row per run and earlier run that bought its answers before its protocol was frozen.
--
-- Answers that another run had bought before this one's protocol was frozen, so that whoever wrote
-- the protocol could have seen them. `differences` are settings and files, in words.
CREATE OR REPLACE VIEW reused_answers AS
WITH frozen AS (
    SELECT run, max(recorded_at) AS frozen_at FROM log_revisions
    WHERE change IN ('first', 'substantive') GROUP BY run
), reused AS (
    SELECT s.run, a.run AS earlier_run, count(*) AS answers, min(a.received_at) AS first_bought_at,
           max(a.received_at) AS last_bought_at, frozen_at
    FROM states AS s JOIN frozen USING (run) JOIN log_attempts AS a ON a.attempt = s.attempt
    WHERE a.run <> s.run AND a.received_at < frozen_at AND s.state <> 'rejected'
    GROUP BY ALL
), settings AS (
    SELECT run, node.fullkey[3:] AS setting, node.value::VARCHAR AS value
    FROM runs, json_tree(settings) AS node
    WHERE node.type <> 'OBJECT' AND node.fullkey NOT IN ('$.name', '$.models')
        AND NOT ends_with(node.fullkey, ']')
    UNION ALL
    SELECT run, 'models', (settings -> '$.models[*].name')::JSON::VARCHAR FROM runs
    UNION ALL
    SELECT run, 'the hash of ' || file.key, (file.value ->> '$')[:12]
    FROM runs, json_each(json_merge_patch(hashes, coalesce(inputs, '{}'))) AS file
)
SELECT *, (
    SELECT coalesce(list(
        format('{} was {} and is now {}', setting, was.value[:120], now.value[:120]) ORDER BY setting
    ), [])
    FROM settings AS was JOIN settings AS now USING (setting)
    WHERE was.run = earlier_run AND now.run = reused.run AND was.value <> now.value
        AND NOT coalesce(try_cast(was.value AS DOUBLE) = try_cast(now.value AS DOUBLE), false)
) AS differences
FROM reused;

-- Images and PDFs, each stored once, in pieces. A prompt names a file by its hash.
CREATE TABLE IF NOT EXISTS log_files (
    sha256 VARCHAR, media_type VARCHAR, piece INTEGER, pieces INTEGER,
    body_base64 VARCHAR USING COMPRESSION zstd
);

-- One row per image or PDF that was sent. `prompts.messages` names it by its hash.
CREATE OR REPLACE VIEW files AS
SELECT sha256, media_type, from_base64(string_agg(body_base64, '' ORDER BY piece)) AS content
FROM (SELECT DISTINCT * FROM log_files) GROUP BY sha256, media_type, pieces HAVING count(*) = pieces;

-- What a re-ask told the model. The run's later attempts at that key followed it.
CREATE TABLE IF NOT EXISTS log_feedback (
    run VARCHAR, key VARCHAR, asked_at TIMESTAMP, message VARCHAR
);
