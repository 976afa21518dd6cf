-- The input rows of jobs that have them, each stored once. The digest covers the id and the row.
CREATE TABLE IF NOT EXISTS log_inputs (digest VARCHAR, input VARCHAR USING COMPRESSION zstd);

-- `answers`, with all that a query would otherwise join. Tokens, dollars and seconds include
-- re-asks, and `reply` is NULL where the text is not JSON.
CREATE OR REPLACE VIEW results AS
SELECT w.run, w.id, w.model, w.effort, w.variant, w.generation, w.state,
       i.input::JSON AS input, try_cast(w.text AS JSON) AS reply, w.text, w.reason,
       a.reasoning, a.logprobs::JSON AS logprobs,
       u.input_tokens, u.output_tokens, u.reasoning_tokens, u.cost_usd, u.seconds,
       w.key, w.attempt, w.received_at, w.labels, w.prompt_hash, w.input_row
FROM answers AS w
LEFT JOIN log_inputs AS i ON i.digest = w.input_digest
LEFT JOIN log_attempts AS a ON a.attempt = w.attempt
LEFT JOIN (
    SELECT run, key, sum(input_tokens)::BIGINT AS input_tokens,
           sum(output_tokens)::BIGINT AS output_tokens,
           sum(reasoning_tokens)::BIGINT AS reasoning_tokens, sum(cost_usd) AS cost_usd,
           sum(seconds) AS seconds
    FROM charges GROUP BY ALL
) AS u ON u.run = w.run AND u.key = w.key;
