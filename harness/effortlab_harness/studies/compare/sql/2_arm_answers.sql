-- Internal: each reply's text without any thinking. It joins nothing, so reading it takes no memory.
CREATE OR REPLACE VIEW final_texts AS
SELECT attempt, logprobs, input_tokens,
       -- Whole blocks go first. Then one that the prompt opened, and one that never closes.
       CASE WHEN tagged IS NULL OR NOT regexp_matches(tagged, '</?think>') THEN text
            ELSE nullif(regexp_replace(regexp_replace(regexp_replace(tagged,
                '(?s)<think>.*?</think>', chr(10), 'g'), '(?s)^.*</think>|<think>.*', '', 'g'),
                '^\s+|\s+$', '', 'g'), '')
       END AS final_text
FROM (
    -- Each model family's marks of thinking, respelled as one pair of tags.
    SELECT *, CASE WHEN regexp_matches(text, '[<\[◁]') AND NOT json_valid(text) THEN
        regexp_replace(regexp_replace(regexp_replace(text,
            '(?i)[<◁](/?)(?:\w+:)?(?:think|thinking|thought|reasoning)[>▷]|\[(/?)(?-i:THINK)\]',
            '<\1\2think>', 'g'),
            '<\|begin_of_thought\|>|<\|channel\|>analysis|<\|channel>thought', '<think>', 'g'),
            '<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|<channel\|>', '</think>', 'g')
    END AS tagged
    FROM log_attempts
);

-- Internal: the accepted answers that are a repair of their reply's text, or its tool calls.
CREATE OR REPLACE VIEW reworded_answers AS
SELECT run, attempt, arg_min(text, decided_at) AS text, arg_min(tool_calls, decided_at) AS tool_calls
FROM log_verdicts
WHERE state IN ('valid', 'repaired') AND (text IS NOT NULL OR tool_calls IS NOT NULL) GROUP BY ALL;

-- One row per request, for setting arms side by side. `final_text` is the reply's tool calls, or
-- else its text without any thinking. `price_usd` is what its tokens would cost the arm by itself,
-- re-asks included: at list rates, without the provider's prompt cache, and without a discount for
-- delivery unless every model has the same. It is NULL if a reply had no token counts or the model
-- has no price. `cost_usd` is what was billed.
CREATE OR REPLACE VIEW arm_answers AS
WITH latest AS (
    SELECT run, arg_max(arms, recorded_at) AS arms, arg_max(settings, recorded_at) AS settings
    FROM log_revisions GROUP BY run
), rates AS (
    SELECT run, arm.model, arm.effort, unnest(arm.rates, recursive := true)
    FROM (
        SELECT run, unnest(from_json(arms, '[{"model": "VARCHAR", "effort": "VARCHAR", "rates":
            [{"above": "BIGINT", "up_to": "BIGINT", "input": "DOUBLE", "output": "DOUBLE"}]}]')) AS arm
        FROM latest
    )
), discounts AS (
    SELECT run, own.name AS model,
           CASE WHEN bool_and(own.delivery = 'batch') OVER (PARTITION BY run) THEN 1
                ELSE coalesce(own.price.batch_factor, 0.5) END AS batch_factor
    FROM (
        SELECT run, unnest(from_json(settings::JSON -> 'models', '[{"name": "VARCHAR",
            "delivery": "VARCHAR", "price": {"batch_factor": "DOUBLE"}}]')) AS own
        FROM latest
    )
), taken AS (
    -- A reply with no counts makes a sum NaN, where NULL would be passed over.
    SELECT c.run, c.key, sum(coalesce(c.input_tokens, 'NaN'::DOUBLE)) AS all_input,
           sum(c.output_tokens)::BIGINT AS output_tokens, max(c.input_tokens) AS longest_input,
           sum(c.reasoning_tokens)::BIGINT AS reasoning_tokens, sum(c.seconds) AS seconds,
           sum(c.cost_usd) AS cost_usd, bool_or(c.batch IS NOT NULL) AS by_batch,
           sum(coalesce(c.cost_usd, 'NaN'::DOUBLE) + coalesce(c.cache_saved_usd, 0)) AS uncached_usd
    FROM charges AS c GROUP BY ALL
)
SELECT w.run, w.id, w.model, w.effort, w.variant, w.generation, w.key, w.attempt, w.state,
       CASE WHEN w.state IN ('valid', 'repaired')
            THEN coalesce(v.tool_calls, v.text, f.final_text) END AS final_text,
       v.tool_calls,
       -- Rounded, since the order in which re-asks are summed must not decide a race.
       round(nullif(CASE
           WHEN r.input + r.output = 0 AND t.key IS NOT NULL THEN 0
           WHEN r.input IS NOT NULL THEN (all_input * r.input + output_tokens * r.output) / 1e6
           -- No rates are on record for a server that states its own charge, or in format 2.
           WHEN by_batch THEN uncached_usd / nullif(batch_factor, 0) ELSE uncached_usd
       END, 'NaN'::DOUBLE), 12) AS price_usd,
       round(cost_usd, 12) AS cost_usd, coalesce(by_batch, false) AS by_batch,
       output_tokens, reasoning_tokens, seconds
FROM states AS w
LEFT JOIN (SELECT attempt, final_text FROM final_texts) AS f ON f.attempt = w.attempt
LEFT JOIN reworded_answers AS v ON (v.run, v.attempt) = (w.run, w.attempt)
LEFT JOIN taken AS t ON (t.run, t.key) = (w.run, w.key)
LEFT JOIN discounts AS d ON (d.run, d.model) = (w.run, w.model)
LEFT JOIN rates AS r ON (r.run, r.model, r.effort) = (w.run, w.model, w.effort)
    AND coalesce(longest_input, 0) > r.above AND coalesce(longest_input, 0) <= r.up_to;
