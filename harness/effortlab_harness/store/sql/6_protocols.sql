-- One row per revision of a run, with the `digest` that `freeze` prints.
--
-- What each revision of a run fixed. `digest` covers its settings, prompts, input files and list
-- of requests, and no time or place, so the same manifest and files give it on any machine.
-- A revision that changed only how requests travel, such as a budget, is left out.
CREATE OR REPLACE VIEW protocols AS
SELECT run, protocol_version, recorded_at, change AS kind,
       sha256(concat_ws(chr(10), design, settings, hashes, inputs, listing)) AS digest
FROM log_revisions WHERE change <> 'transport';
