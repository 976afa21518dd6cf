-- How far is each arm?
SELECT run, model, effort, state, count(*) AS requests FROM states GROUP BY ALL ORDER BY ALL;

-- Did more effort bring more reasoning, and at what price?
SELECT run, model, effort, reasoning_tokens // replies AS reasoning_per_reply,
       round(1000 * cost_usd / replies, 2) AS usd_per_1000
FROM usage ORDER BY ALL;

-- Why are some requests without an answer?
SELECT run, model, state, reason, count(*) AS requests, min(key) AS example
FROM states WHERE state IN ('invalid', 'rejected') GROUP BY ALL ORDER BY requests DESC LIMIT 20;

-- How slow were the calls?
SELECT run, model, effort, quantile_cont(seconds, [0.5, 0.95, 0.99]) AS seconds
FROM attempts WHERE outcome = 'answered' GROUP BY ALL ORDER BY ALL;

-- What happened overnight, hour by hour?
SELECT date_trunc('hour', received_at) AS hour, model, outcome, count(*) AS attempts
FROM attempts GROUP BY ALL ORDER BY ALL;
