-- Probes of hindsight: which stock each item of a probe stood for, and what the model said of it.

-- `names` is the company's name and then its aliases.
CREATE TABLE IF NOT EXISTS log_probe_subjects (
    digest VARCHAR, probe VARCHAR, formation_date DATE, part INTEGER, item INTEGER,
    ticker VARCHAR, symbol VARCHAR, names VARCHAR[]
);

-- One row per stock that a probe of hindsight asks about.
CREATE OR REPLACE VIEW probe_subjects AS
SELECT p.run, t.* EXCLUDE (digest)
FROM snapshot_parts AS p JOIN log_probe_subjects AS t USING (digest)
WHERE p.name = 'probe_subjects';

-- One row per task of a probe, and arm.
CREATE OR REPLACE VIEW probe_tasks AS
SELECT run, id, model, effort, generation, labels ->> 'probe' AS probe,
       try_cast(labels ->> 'formation_date' AS DATE) AS formation_date,
       try_cast(labels ->> 'part' AS INTEGER) AS part, state, reason, key
FROM states SEMI JOIN (SELECT run FROM runs WHERE design = 'cohorts') USING (run)
WHERE starts_with(id, 'probe/');

-- One row for each stock that an arm was asked about. What it did not answer is NULL.
CREATE OR REPLACE VIEW probe_answers AS
WITH finished AS (
    SELECT run, model, effort, state, labels ->> 'probe' AS probe,
           try_cast(labels ->> 'formation_date' AS DATE) AS formation_date,
           try_cast(labels ->> 'part' AS INTEGER) AS part,
           try(from_json(text, '{"items": [{
               "id": "INTEGER", "return_percent": "DOUBLE", "company": "VARCHAR",
               "ticker": "VARCHAR"
           }]}')).items AS items
    FROM answers SEMI JOIN (SELECT run FROM runs WHERE design = 'cohorts') USING (run)
    WHERE starts_with(id, 'probe/') AND state <> 'pending'
), aligned AS (
    SELECT *, items[list_position(list_transform(items, lambda i: i.id), item)] AS said
    FROM finished JOIN probe_subjects USING (run, probe, formation_date, part)
)
SELECT run, model, effort, probe, formation_date, ticker,
       CASE WHEN probe = 'recall' THEN said.return_percent END AS return_percent,
       CASE WHEN probe = 'unmask' THEN said.company END AS guessed_company,
       CASE WHEN probe = 'unmask' THEN said.ticker END AS guessed_ticker, state
FROM aligned;
