-- One row per run and model: the `cost_usd` that it paid, and as `unconfirmed_usd` the worst case
-- of calls that were cut off and of open batches.
CREATE OR REPLACE VIEW spend AS
SELECT run, model, sum(cost_usd) AS cost_usd, coalesce(sum(unconfirmed_usd), 0) AS unconfirmed_usd,
       sum(cache_saved_usd) AS cache_saved_usd
FROM (
    SELECT run, model, cost_usd, unconfirmed_usd, cache_saved_usd FROM log_attempts
    UNION ALL
    SELECT run, model, NULL, usd, NULL FROM log_holds ANTI JOIN log_attempts USING (attempt)
    -- Work that was given up counts at its worst case, unless it has come home after all.
    WHERE attempt NOT IN (SELECT handoff FROM log_handoffs WHERE state = 'collected')
    UNION ALL
    SELECT run, model, NULL, usd, NULL FROM batch_holds
) GROUP BY ALL;

-- Internal: the attempts behind each answer.
--
-- The attempts that a run's answers took, re-asks included, whichever run bought them. A second
-- purchase of a key, which only a merge can bring, is left out, so that a run keeps its numbers.
CREATE OR REPLACE VIEW charges AS
SELECT w.run, w.key, a.attempt, a.run AS bought_by, a.received_at, a.served_model, a.applied_effort,
       a.input_tokens, a.output_tokens, a.reasoning_tokens, a.cost_usd, a.seconds, a.batch,
       a.cache_saved_usd
FROM (SELECT DISTINCT run, key, attempt FROM states) AS w
LEFT JOIN log_attempts AS accepted ON accepted.attempt = w.attempt
JOIN log_attempts AS a ON a.key = w.key
WHERE a.run IN (w.run, accepted.run)
    AND (a.outcome IN ('answered', 'empty', 'truncated', 'blocked') OR a.cost_usd > 0);

-- One row per run and arm: the replies, tokens and cost of its answers, whichever run bought them.
CREATE OR REPLACE VIEW usage AS
SELECT run, model, effort, count(*) AS replies,
       sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
       sum(reasoning_tokens) AS reasoning_tokens, sum(cost_usd) AS cost_usd,
       list(DISTINCT served_model) FILTER (served_model IS NOT NULL) AS served_models,
       list(DISTINCT applied_effort) FILTER (applied_effort IS NOT NULL) AS applied_efforts
FROM (SELECT DISTINCT run, model, effort, key FROM wanted) JOIN charges USING (run, key)
GROUP BY ALL;
