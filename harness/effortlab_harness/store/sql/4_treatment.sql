-- One row per doubt that an arm got its effort.
--
-- Reasons to doubt that an arm got the treatment that its name claims. A flag completes the
-- sentence "this arm ...". Each is a doubt, not a proof: a model may think little on easy tasks.
CREATE OR REPLACE VIEW treatment_flags AS
WITH arms AS (
    SELECT run, arm.model, arm.effort, arm.control,
           -- An effort's name is only a label where the manifest spells out its fields.
           lower(coalesce(arm.control ->> '$.reasoning.effort',
                          arm.control ->> '$.reasoning_effort')) AS level_sent,
           list_position(['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'], arm.effort)
               AS level,
           coalesce(
               try_cast(arm.control ->> '$.thinking.budget_tokens' AS BIGINT),
               try_cast(arm.control ->> '$.generationConfig.thinkingConfig.thinkingBudget' AS BIGINT),
               try_cast(arm.control ->> '$.reasoning.max_tokens' AS BIGINT),
               try_cast(arm.control ->> '$.thinking_token_budget' AS BIGINT),
               try_cast(arm.control ->> '$.thinking_budget_tokens' AS BIGINT)
           ) AS budget,
           first(arm.effort) OVER (PARTITION BY run, arm.model ORDER BY position) AS baseline
    FROM (
        SELECT run, unnest(listed) AS arm, generate_subscripts(listed, 1) AS position
        FROM (
            SELECT run, from_json(
                arms, '[{"model": "VARCHAR", "effort": "VARCHAR", "control": "JSON"}]'
            ) AS listed
            FROM runs
        )
    )
),
seen AS (
    SELECT w.run, w.model, w.effort, count(*) AS replies,
           count(reasoning_tokens) AS counted, avg(reasoning_tokens) AS reasoning_mean,
           var_samp(reasoning_tokens) / count(reasoning_tokens) AS reasoning_error,
           count(output_tokens) AS measured, avg(output_tokens) AS output_mean,
           var_samp(output_tokens) / count(output_tokens) AS output_error,
           count(*) FILTER (reasoning_tokens > 0 OR reasoning IS NOT NULL) AS reasoned,
           list_sort(list(DISTINCT served_model) FILTER (served_model IS NOT NULL)) AS served,
           list_sort(list(DISTINCT lower(applied_effort)) FILTER (applied_effort IS NOT NULL))
               AS echoed
    FROM (
        -- A task labelled `probe` is a side question, and would blur the arm's token counts.
        SELECT DISTINCT run, model, effort, key FROM wanted WHERE (labels ->> 'probe') IS NULL
    ) AS w
    JOIN log_attempts USING (key)
    WHERE outcome IN ('answered', 'empty', 'truncated', 'blocked')
    GROUP BY ALL
),
arm AS MATERIALIZED (SELECT * FROM seen LEFT JOIN arms USING (run, model, effort)),
-- Each arm beside its baseline. `direction` is 1 where the arm should think more, -1 where less,
-- and NULL where their names and budgets do not say.
contrast AS (
    SELECT a.run, a.model, a.effort, a.baseline, a.served, b.served AS baseline_served,
           coalesce(
               sign(a.budget - b.budget), sign(a.level - b.level),
               CASE WHEN b.effort = 'none' AND a.budget > 0 THEN 1
                    WHEN a.effort = 'none' AND b.budget > 0 THEN -1 END
           ) AS direction,
           -- A count that a server does not report is unknown, not zero: compare all output then.
           least(a.counted, b.counted) >= 20 AS by_reasoning,
           least(a.measured, b.measured) >= 20 AS by_output,
           CASE WHEN by_reasoning THEN a.reasoning_mean ELSE a.output_mean END AS tokens,
           CASE WHEN by_reasoning THEN b.reasoning_mean ELSE b.output_mean END AS baseline_tokens,
           sqrt(CASE WHEN by_reasoning THEN a.reasoning_error + b.reasoning_error
                     ELSE a.output_error + b.output_error END) AS standard_error,
           -- Some servers leave reasoning out of every count, yet return its text.
           direction * (a.reasoned / a.replies - b.reasoned / b.replies) > 0.5 AS text_shows_it
    FROM arm AS a JOIN arm AS b ON (b.run, b.model, b.effort) = (a.run, a.model, a.baseline)
    WHERE a.effort <> a.baseline
)
SELECT run, model, effort,
       format('was asked for effort {}, but its replies say {}', level_sent,
              array_to_string(echoed, ', ')) AS flag
FROM arm WHERE len(echoed) > 0 AND echoed <> [level_sent] AND level_sent IS NOT NULL
UNION ALL
SELECT run, model, effort,
       format('reasoned in {} of {} replies, though asked not to', reasoned, replies)
FROM arm WHERE (effort = 'none' OR budget = 0) AND reasoned > 0
UNION ALL
-- An ignored control leaves two samples of one distribution, so a bare comparison of their means
-- would miss it half the time. The gap must exceed two standard errors.
SELECT run, model, effort,
       format('did not clearly spend {} {} tokens than {} ({:.0f} against {:.0f} a reply), '
              || 'so its effort seems not to have been applied',
              CASE WHEN direction > 0 THEN 'more' ELSE 'fewer' END,
              CASE WHEN by_reasoning THEN 'reasoning' ELSE 'output' END,
              baseline, tokens, baseline_tokens)
FROM contrast
WHERE direction <> 0 AND (by_reasoning OR by_output) AND NOT text_shows_it
    AND direction * (tokens - baseline_tokens) <= 2 * standard_error
UNION ALL
SELECT run, model, effort, 'was served by several models: ' || array_to_string(served, ', ')
FROM arm WHERE len(served) > 1
UNION ALL
SELECT run, model, effort,
       format('was served by {}, but {} by {}', served[1], baseline, baseline_served[1])
FROM contrast WHERE len(served) = 1 AND len(baseline_served) = 1 AND served <> baseline_served;
