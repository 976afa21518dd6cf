-- Comparisons. The truth is a column of `results.input`, and scores are derived by the analysis.

-- Each input row of a run once, which is far quicker than finding them in `results`.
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

CREATE OR REPLACE VIEW compare_grades AS
SELECT run, id, arm, generation, grade FROM snapshot_parts JOIN log_grades USING (digest);

-- Each arm after each finished round. A run records them before it buys the next.
CREATE OR REPLACE VIEW race_rounds AS
SELECT run, unnest(from_json(
    facts::JSON -> '$.race.rounds',
    '[{"round": "INTEGER", "arm": "VARCHAR", "rows": "INTEGER", "score": "DOUBLE",
       "status": "VARCHAR"}]'
), recursive := true)
FROM runs;
