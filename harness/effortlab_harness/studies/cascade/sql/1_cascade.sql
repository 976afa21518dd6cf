-- Cascades. The analysis decides each stage, and the run records it in one bundle before it buys.

CREATE TABLE IF NOT EXISTS log_cascade_states (
    run VARCHAR, turn INTEGER, basis VARCHAR, state VARCHAR
);

-- `requests` sums a part of each of the row's keys, so it changes with any of them.
CREATE TABLE IF NOT EXISTS log_cascade_rows (
    run VARCHAR, lot VARCHAR, id VARCHAR, requests BIGINT, place BIGINT
);

-- Rows that were removed or edited since their lot was drawn.
CREATE TABLE IF NOT EXISTS log_cascade_left (run VARCHAR, lot VARCHAR, id VARCHAR);

-- Rows that took a cheap answer: after which step of the chain, and whose answer.
CREATE TABLE IF NOT EXISTS log_cascade_stops (
    run VARCHAR, lot VARCHAR, routing INTEGER, id VARCHAR, stopped_after INTEGER, step INTEGER
);

-- Internal: the arms and generations that a cascade may ask.
CREATE OR REPLACE VIEW cascade_steps AS
SELECT run, generate_subscripts(steps, 1) - 1 AS step, unnest(steps, recursive := true),
       generate_subscripts(steps, 1) - 1 = reference AS is_reference
FROM (
    SELECT run, (facts ->> '$.cascade.reference')::INTEGER AS reference, from_json(
        facts -> '$.cascade.steps', '[{"arm": "VARCHAR", "model": "VARCHAR", "effort": "VARCHAR",
        "variant": "VARCHAR", "generation": "INTEGER"}]') AS steps
    FROM (SELECT run, arg_max(facts, recorded_at)::JSON AS facts FROM log_revisions GROUP BY run)
);

-- One row per cascade, with its rule, its audits and where it stands, as JSON.
CREATE OR REPLACE VIEW cascades AS
SELECT run, arg_max(state, (turn, state))::JSON AS state FROM log_cascade_states
SEMI JOIN (
    SELECT run, arg_max(facts, recorded_at)::JSON ->> '$.cascade.basis' AS basis
    FROM log_revisions GROUP BY run
) USING (run, basis) GROUP BY run;

-- Internal: each lot of rows, and what it asks next.
CREATE OR REPLACE VIEW cascade_lots AS
SELECT run, own.name AS lot, own.routing, own.steps, own.upto FROM (
    SELECT run, unnest(from_json(state -> 'lots', '[{"name": "VARCHAR", "routing": "INTEGER",
        "steps": ["INTEGER"], "upto": "BIGINT"}]')) AS own
    FROM cascades
);

-- Internal: each row's lot and its place in that lot's random order.
CREATE OR REPLACE VIEW cascade_rows AS
FROM log_cascade_rows SEMI JOIN cascade_lots USING (run, lot)
ANTI JOIN log_cascade_left USING (run, lot, id);

-- Internal: the rows that stopped at a cheap step under their lot's present threshold.
CREATE OR REPLACE VIEW cascade_stops AS
FROM log_cascade_stops SEMI JOIN cascade_lots USING (run, lot, routing)
ANTI JOIN log_cascade_left USING (run, lot, id);

-- Internal: the requests that a cascade's present stage needs.
CREATE OR REPLACE VIEW cascade_due AS
SELECT run, id, model, effort, variant, generation
FROM cascade_rows ANTI JOIN cascade_stops USING (run, id)
JOIN (SELECT run, lot, upto, unnest(steps) AS step FROM cascade_lots) USING (run, lot)
JOIN cascade_steps USING (run, step) WHERE place < upto;

-- Internal: the request that holds each row's final answer. Once the reference has answered a row,
-- as it may have for an equal one, its answer stands.
CREATE OR REPLACE VIEW cascade_finals AS
SELECT run, id, arm, model, effort, variant, generation, stopped_after FROM (
    SELECT r.run, r.id, coalesce(s.step, r.step) AS step, s.stopped_after
    FROM (
        FROM states JOIN cascade_steps USING (run, model, effort, variant, generation)
        WHERE is_reference
    ) AS r
    LEFT JOIN cascade_stops AS s
        ON s.run = r.run AND s.id = CASE WHEN r.state NOT IN ('valid', 'repaired') THEN r.id END
) JOIN cascade_steps USING (run, step);

-- Internal: `cascade_answers` without the texts.
CREATE OR REPLACE VIEW cascade_states AS
SELECT run, id, model, effort, variant, generation, key, attempt, reason, stopped_after,
       CASE WHEN state = 'skipped' THEN 'pending' ELSE state END AS state,
       CASE WHEN state IN ('valid', 'repaired') THEN arm END AS answered_by
FROM cascade_finals JOIN states USING (run, id, model, effort, variant, generation);

-- Internal: `cascade_states`, with what all the calls for each row took.
CREATE OR REPLACE VIEW cascade_results AS
FROM cascade_states LEFT JOIN (
    SELECT run, id, sum(input_tokens)::BIGINT AS input_tokens,
           sum(output_tokens)::BIGINT AS output_tokens,
           sum(reasoning_tokens)::BIGINT AS reasoning_tokens, sum(cost_usd) AS cost_usd,
           sum(seconds) AS seconds
    FROM (SELECT DISTINCT run, id, key FROM wanted) JOIN charges USING (run, key) GROUP BY ALL
) USING (run, id);

-- One row per input row of a cascade: its final answer, the arm that it was `answered_by`, and the
-- `cost_usd` of all its calls.
CREATE OR REPLACE VIEW cascade_answers AS
SELECT run, id, f.state, a.text, try_cast(a.text AS JSON) AS reply, answered_by, cost_usd,
       a.tool_calls::JSON AS tool_calls, f.reason, f.key, a.input_row
FROM cascade_results AS f JOIN answers AS a USING (run, id, model, effort, variant, generation);
