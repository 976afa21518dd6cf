-- Comparisons. The truth is a column of `results.input`, and scores are derived by the analysis.

-- One row per input row of a run, which is far quicker than finding them in `results`.
CREATE OR REPLACE VIEW input_rows AS
SELECT run, id, input_row, input::JSON AS input
FROM (
    SELECT DISTINCT run, id, input_row, input_digest FROM wanted
    WHERE NOT starts_with(variant, 'judge:')
) LEFT JOIN log_inputs ON digest = input_digest;

-- What people gave to answers that a judge grades too, as fractions.
CREATE TABLE IF NOT EXISTS log_grades (
    digest VARCHAR, id VARCHAR, arm VARCHAR, generation INTEGER, grade DOUBLE
);

-- One row per grade that a person gave to an answer.
CREATE OR REPLACE VIEW compare_grades AS
SELECT run, id, arm, generation, grade FROM snapshot_parts JOIN log_grades USING (digest);

-- One row per arm after each finished round of a race. A run records it before it buys the next.
CREATE OR REPLACE VIEW race_rounds AS
SELECT run, unnest(from_json(
    facts::JSON -> '$.race.rounds',
    '[{"round": "INTEGER", "arm": "VARCHAR", "rows": "INTEGER", "score": "DOUBLE",
       "status": "VARCHAR"}]'
), recursive := true)
FROM runs;
