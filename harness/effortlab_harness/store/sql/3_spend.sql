CREATE OR REPLACE VIEW spend AS
SELECT run, model, sum(cost_usd) AS cost_usd, coalesce(sum(unconfirmed_usd), 0) AS unconfirmed_usd
FROM (
    SELECT run, model, cost_usd, unconfirmed_usd FROM log_attempts
    UNION ALL
    SELECT run, model, NULL, usd FROM log_holds ANTI JOIN log_attempts USING (attempt)
    UNION ALL
    SELECT run, model, NULL, usd FROM batch_holds
) GROUP BY ALL;

-- What each arm's answers took, re-asks included, whichever run bought them. A second purchase
-- of a key, which only a merge can bring, is left out, so that a finished run keeps its numbers.
CREATE OR REPLACE VIEW usage AS
SELECT w.run, w.model, w.effort, count(*) AS replies,
       sum(a.input_tokens) AS input_tokens, sum(a.output_tokens) AS output_tokens,
       sum(a.reasoning_tokens) AS reasoning_tokens, sum(a.cost_usd) AS cost_usd,
       list(DISTINCT a.served_model) FILTER (a.served_model IS NOT NULL) AS served_models,
       list(DISTINCT a.applied_effort) FILTER (a.applied_effort IS NOT NULL) AS applied_efforts
FROM (SELECT DISTINCT run, model, effort, key, attempt FROM states) AS w
LEFT JOIN log_attempts AS accepted ON accepted.attempt = w.attempt
JOIN log_attempts AS a ON a.key = w.key
WHERE a.run IN (w.run, accepted.run)
    AND (a.outcome IN ('answered', 'empty', 'truncated', 'blocked') OR a.cost_usd > 0)
GROUP BY ALL;
