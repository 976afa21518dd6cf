-- Where each forward run stands. `head` is the last link of its hash chain.
CREATE OR REPLACE VIEW forward_status AS
WITH mornings AS (
    SELECT run, labels ->> 'formation_date' AS morning, bool_or(state = 'missed') AS missed
    FROM states WHERE run IN (SELECT run FROM questions) GROUP BY ALL
)
SELECT run, max(morning) AS last_morning,
       coalesce(list(morning ORDER BY morning) FILTER (missed), []) AS missed,
       (SELECT arg_max(link, number) FROM seals WHERE seals.run = mornings.run) AS head
FROM mornings GROUP BY run;
