-- A forward run: what it fixed on its first morning, what it asked on each, and its hash chain.

CREATE TABLE IF NOT EXISTS log_universe (digest VARCHAR, ticker VARCHAR, eligible BOOLEAN);

-- A session that had no run before its open has no assets and no packets.
CREATE TABLE IF NOT EXISTS log_questions (
    digest VARCHAR, formation_date DATE, opens_at TIMESTAMP, condition VARCHAR, chunk INTEGER,
    assets VARCHAR[], packets VARCHAR USING COMPRESSION zstd
);

-- One link for each settled task. docs/forward.md defines `content` and `link`.
CREATE TABLE IF NOT EXISTS log_seals (
    run VARCHAR, number INTEGER, id VARCHAR, model VARCHAR, effort VARCHAR, state VARCHAR,
    sealed_at TIMESTAMP, content VARCHAR, previous VARCHAR, link VARCHAR
);

-- One row per name that a forward run fixed on its first morning.
CREATE OR REPLACE VIEW universe AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_universe AS t USING (digest) WHERE p.name = 'universe';

-- One row per task of a forward run, with its frozen packets.
CREATE OR REPLACE VIEW questions AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_questions AS t USING (digest) WHERE p.name = 'questions';

-- One row per link of a forward run's hash chain.
CREATE OR REPLACE VIEW seals AS FROM log_seals;

-- One row per forward run, with its missed mornings. `head` is the last link of its hash chain.
CREATE OR REPLACE VIEW forward_status AS
WITH mornings AS (
    SELECT run, labels ->> 'formation_date' AS morning, bool_or(state = 'missed') AS missed
    FROM states WHERE run IN (SELECT run FROM questions) GROUP BY ALL
)
SELECT run, max(morning) AS last_morning,
       coalesce(list(morning ORDER BY morning) FILTER (missed), []) AS missed,
       (SELECT arg_max(link, number) FROM seals WHERE seals.run = mornings.run) AS head
FROM mornings GROUP BY run;
