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

CREATE OR REPLACE VIEW universe AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_universe AS t USING (digest) WHERE p.name = 'universe';

CREATE OR REPLACE VIEW questions AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_questions AS t USING (digest) WHERE p.name = 'questions';

CREATE OR REPLACE VIEW seals AS FROM log_seals;
