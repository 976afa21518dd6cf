-- Comparisons. The truth is a column of `results.input`, and scores are derived by the analysis.

-- One row per input row of a run, which is far quicker than finding them in `results`.
CREATE OR REPLACE VIEW input_rows AS
SELECT run, id, input_row, input::JSON AS input
FROM (
    SELECT DISTINCT run, id, input_row, input_digest FROM wanted
    WHERE NOT starts_with(variant, 'judge:')
) LEFT JOIN log_inputs ON digest = input_digest;

-- What people gave to answers that a judge grades too, as fractions. `key` only if they gave one.
CREATE TABLE IF NOT EXISTS log_grades (
    digest VARCHAR, id VARCHAR, arm VARCHAR, generation INTEGER, grade DOUBLE, key VARCHAR
);

-- One row per grade that a person gave to an answer. `key` names that answer. Unless the grade
-- came with one, it is the answer that the row and arm had when they first had a grade, in this run
-- or in another that used the same grades.
CREATE OR REPLACE VIEW compare_grades AS
WITH parts AS (FROM log_parts WHERE name = 'grades'), first_graded AS (
    SELECT run, id, arm, generation, min(recorded_at) AS graded_at
    FROM parts JOIN log_grades USING (digest) GROUP BY ALL
), asked AS (
    SELECT g.*, w.key, r.recorded_at AS asked_at,
           coalesce(min(a.received_at) < graded_at, false) AS was_answered
    FROM first_graded AS g JOIN log_wanted AS w USING (run, id, generation)
    JOIN log_revisions AS r USING (run, revision)
    LEFT JOIN log_attempts AS a ON a.key = w.key AND a.outcome IN ('answered', 'empty', 'truncated')
    WHERE r.recorded_at <= graded_at AND NOT starts_with(w.variant, 'judge:')
        AND g.arm IN (w.model || '/' || w.effort, concat_ws('/', w.model, w.effort, w.variant))
    GROUP BY g.run, g.id, g.arm, g.generation, graded_at, w.key, r.recorded_at
), graded AS (
    SELECT own.run, id, arm, generation,
           first(key ORDER BY graded_at, was_answered DESC, asked_at DESC) AS key
    FROM parts AS own JOIN parts AS same USING (digest) JOIN asked ON asked.run = same.run
    GROUP BY ALL
)
SELECT run, id, arm, generation, grade, coalesce(given.key, graded.key) AS key
FROM snapshot_parts JOIN log_grades AS given USING (digest)
LEFT JOIN graded USING (run, id, arm, generation);

CREATE TABLE IF NOT EXISTS log_freezes (run VARCHAR, frozen_at TIMESTAMP);

-- One row per run that `effortlab freeze` has fixed beforehand.
CREATE OR REPLACE VIEW freezes AS SELECT run, min(frozen_at) AS frozen_at FROM log_freezes GROUP BY run;

-- One row per arm after each finished round of a race. A run records it before it buys the next.
CREATE OR REPLACE VIEW race_rounds AS
SELECT run, unnest(from_json(
    facts::JSON -> '$.race.rounds',
    '[{"round": "INTEGER", "arm": "VARCHAR", "rows": "INTEGER", "score": "DOUBLE",
       "status": "VARCHAR"}]'
), recursive := true)
FROM runs;
