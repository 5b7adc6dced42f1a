-- The team owns the schema, and could put other objects under these names. So each SECURITY DEFINER function has
-- a BEGIN ATOMIC body, which is bound to the objects themselves, and what those call uses only pg_catalog.

CREATE OR REPLACE FUNCTION {schema}.job_caller() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Both are roles that the server has let the client be, unlike any setting that it could make up.
    caller name := coalesce(nullif(current_setting('role'), 'none')::name, session_user);
    team oid := (SELECT nspowner FROM pg_namespace WHERE nspname = {schema_name});
BEGIN
    IF NOT pg_has_role(caller, team, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('Only members of %s can use its jobs.', team::regrole), HINT = 'Ask to join that role.';
    END IF;
    RETURN caller;
END $$;

CREATE OR REPLACE FUNCTION {schema}.job_check(command text, options jsonb, waiting bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF command IS NULL OR jsonb_typeof(options) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'A job needs a command, and its options as a JSON object.',
            HINT = 'Write it as (''fit'', ''{{"table": "loans"}}'').';
    ELSIF octet_length(command || options::text) > {max_bytes} THEN
        RAISE program_limit_exceeded USING MESSAGE = format('A job may have at most %s bytes.', {max_bytes}),
            HINT = 'Put a long query in a view.';
    ELSIF waiting >= {max_waiting} THEN
        RAISE program_limit_exceeded USING MESSAGE = format('The queue is full: %s jobs are waiting.', waiting),
            HINT = 'Wait, cancel some, or start more workers.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION {schema}.job_check_owner(job bigint, submitter text, caller text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF submitter IS NULL THEN
        RAISE no_data_found USING MESSAGE = format('There is no job %s.', job), HINT = 'The table jobs lists them.';
    ELSIF EXISTS (SELECT FROM pg_roles WHERE rolname = submitter AND NOT pg_has_role(caller, oid, 'USAGE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('Job %s belongs to %s.', job, submitter),
            HINT = 'Ask them to cancel it.';
    END IF;
END $$;

-- Returns the submitter of the job that this session is running. The guards on copies of rows call it.
CREATE OR REPLACE FUNCTION {schema}.job_submitter() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER PARALLEL RESTRICTED BEGIN ATOMIC
    SELECT submitter FROM {schema}.jobs
    WHERE state = 'running' AND backend_pid = pg_backend_pid() AND session_user = current_user
    ORDER BY started_at DESC LIMIT 1;
END;

CREATE OR REPLACE FUNCTION {schema}.submit(command text, options jsonb DEFAULT '{{}}') RETURNS bigint
LANGUAGE sql SECURITY DEFINER BEGIN ATOMIC
    SELECT {schema}.job_check(submit.command, submit.options, count(*)) FROM {schema}.jobs WHERE state = 'queued';
    SELECT pg_notify({channel}, '');
    INSERT INTO {schema}.jobs (command, options, submitter)
    VALUES (submit.command, submit.options, {schema}.job_caller()) RETURNING id;
END;

-- Cancels a job, or returns false if it had ended. It then stores nothing, since a worker commits only a running job.
CREATE OR REPLACE FUNCTION {schema}.cancel(job bigint) RETURNS boolean
LANGUAGE sql SECURITY DEFINER BEGIN ATOMIC
    SELECT {schema}.job_check_owner(job, (SELECT submitter FROM {schema}.jobs WHERE id = job), {schema}.job_caller());
    WITH stopped AS (
        UPDATE {schema}.jobs SET state = 'cancelled', progress = NULL, finished_at = clock_timestamp()
        WHERE id = job AND state IN ('queued', 'running') RETURNING id
    )
    SELECT count(*) > 0 FROM stopped;
END;

CREATE OR REPLACE FUNCTION {schema}.workers() RETURNS bigint LANGUAGE sql BEGIN ATOMIC
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = {channel} AND usename = {login_name};
END;

CREATE OR REPLACE PROCEDURE {schema}.run(command text, options jsonb DEFAULT '{{}}', INOUT job bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    latest record;
    pause float := 0.02;
    worker_seen timestamptz := clock_timestamp();
BEGIN
    IF {schema}.workers() = 0 THEN
        RAISE EXCEPTION 'No worker is running, so the job was not submitted.' USING HINT = 'Start one with: indb serve';
    END IF;
    job := {schema}.submit(command, options);
    LOOP
        COMMIT;  -- CALL run(...) needs autocommit, outside BEGIN, so that a worker can see its job
        SELECT state, summary, error, remedy INTO STRICT latest FROM {schema}.jobs WHERE id = job;
        EXIT WHEN latest.state NOT IN ('queued', 'running');
        IF {schema}.workers() > 0 THEN
            worker_seen := clock_timestamp();
        ELSIF clock_timestamp() > worker_seen + make_interval(secs => {patience}) THEN
            RAISE EXCEPTION 'No worker is running any more, and job % still waits.', job
                USING HINT = 'Start one with: indb serve';
        END IF;
        PERFORM pg_sleep(pause);
        pause := least(1.3 * pause, 0.5);
    END LOOP;
    IF latest.state = 'failed' THEN
        RAISE EXCEPTION 'Job % failed: % %', job, latest.error, latest.remedy;
    ELSIF latest.state = 'cancelled' THEN
        RAISE EXCEPTION 'Job % was cancelled.', job;
    END IF;
    RAISE NOTICE '%', latest.summary;
END $$;

REVOKE ALL ON ROUTINE {schema}.submit(text, jsonb), {schema}.cancel(bigint), {schema}.run(text, jsonb, bigint) FROM PUBLIC;
GRANT EXECUTE ON ROUTINE {schema}.submit(text, jsonb), {schema}.cancel(bigint), {schema}.run(text, jsonb, bigint),
    {schema}.workers() TO {team};
GRANT EXECUTE ON FUNCTION {schema}.job_submitter() TO PUBLIC;
GRANT SELECT ON {schema}.jobs TO {team};
