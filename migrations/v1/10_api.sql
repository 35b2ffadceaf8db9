-- What the HTTP API keeps. None of it is evidence, so none of it is in the ledger.

-- Only the database's owner writes here. A key of the tenant * reads the jobs of all.
CREATE TABLE sandtrail.api_keys (
    id text PRIMARY KEY,
    sha256 bytea NOT NULL UNIQUE,
    tenant text NOT NULL,
    actor text NOT NULL,
    scopes text[] NOT NULL CHECK (scopes <@ '{submit,read,audit,admin}'),
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz,
    CONSTRAINT submits_for_one_tenant CHECK (tenant <> '*' OR 'submit' <> ALL (scopes))
);

-- A batch has a row only if some of its jobs were found under their keys, and so name another batch.
CREATE TABLE sandtrail.batches (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,
    jobs uuid[] NOT NULL
);

-- A webhook waits while the job waits_for lives, is then due, and ends as delivered or failed. Senders
-- look for the ends of jobs, so a job without a webhook pays nothing for them.
CREATE TABLE sandtrail.webhooks (
    -- A job or a batch.
    subject uuid PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('job', 'batch', 'judge0')),
    tenant text NOT NULL,
    url text NOT NULL,
    waits_for uuid,
    state text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'due', 'delivered', 'failed')),
    due_at timestamptz,
    -- Counts up when a try begins, which also fences the sender of an earlier one.
    tries integer NOT NULL DEFAULT 0,
    -- The time and the outcome of each try that has ended.
    outcomes jsonb NOT NULL DEFAULT '[]'
);
CREATE INDEX webhooks_waiting ON sandtrail.webhooks (waits_for) WHERE state = 'waiting';
CREATE INDEX webhooks_due ON sandtrail.webhooks (due_at) WHERE state = 'due';

-- After a rotation, the previous secret also signs for a day.
CREATE TABLE sandtrail.webhook_secrets (
    tenant text PRIMARY KEY,
    secret bytea NOT NULL,
    previous bytea,
    made_at timestamptz NOT NULL DEFAULT now()
);

-- What a Judge0 client sent beside its job, as JSON with a version.
CREATE TABLE sandtrail.judge0_submissions (
    job_id uuid PRIMARY KEY,
    request bytea NOT NULL
);

-- batch_jobs lists a batch in the order of submission. An empty tenant is any.
CREATE FUNCTION sandtrail.batch_jobs(p_tenant text, p_batch uuid)
RETURNS uuid[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT ARRAY(SELECT j.id FROM unnest(b.jobs) WITH ORDINALITY AS m(id, place) JOIN sandtrail.jobs j USING (id) ORDER BY place)
         FROM sandtrail.batches b WHERE b.id = p_batch AND p_tenant IN ('', b.tenant)),
        ARRAY(SELECT id FROM sandtrail.jobs WHERE batch = p_batch AND p_tenant IN ('', tenant) ORDER BY id))
$$;

-- describe_batch is part of the transaction that submits the batch. Either of the last two may be null.
CREATE FUNCTION sandtrail.describe_batch(p_tenant text, p_batch uuid, p_jobs uuid[], p_webhook text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.batches SELECT p_batch, p_tenant, p_jobs WHERE p_jobs IS NOT NULL;
    INSERT INTO sandtrail.webhooks (subject, kind, tenant, url) SELECT p_batch, 'batch', p_tenant, p_webhook WHERE p_webhook IS NOT NULL;
$$;

CREATE FUNCTION sandtrail.describe_judge0(p_jobs uuid[], p_requests bytea[], p_callbacks text[])
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH given AS (
        SELECT g.*, j.tenant FROM unnest(p_jobs, p_requests, p_callbacks) AS g(id, request, callback)
        JOIN sandtrail.jobs j USING (id) WHERE j.erased_at IS NULL FOR SHARE OF j
    ), kept AS (
        INSERT INTO sandtrail.judge0_submissions SELECT id, request FROM given
    )
    INSERT INTO sandtrail.webhooks (subject, kind, tenant, url, waits_for) SELECT id, 'judge0', tenant, callback, id FROM given WHERE callback <> ''
$$;

-- ripen_webhooks makes due those whose jobs have all ended. That of a batch waits for its last live job.
CREATE FUNCTION sandtrail.ripen_webhooks()
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH ripe AS MATERIALIZED (
        SELECT subject, CASE WHEN kind = 'batch' THEN (
            SELECT job_id FROM unnest(sandtrail.batch_jobs(tenant, subject)) AS m(job_id) JOIN sandtrail.live USING (job_id)
            ORDER BY job_id DESC LIMIT 1) END AS next
        FROM sandtrail.webhooks w WHERE state = 'waiting' AND NOT EXISTS (SELECT FROM sandtrail.live WHERE job_id = w.waits_for)
        FOR UPDATE OF w SKIP LOCKED)
    UPDATE sandtrail.webhooks w SET waits_for = next, state = CASE WHEN next IS NULL THEN 'due' ELSE state END,
        due_at = CASE WHEN next IS NULL THEN now() END
    FROM ripe WHERE w.subject = ripe.subject
$$;

-- take_webhook begins a try, unless its tenant is one of p_busy. If the try is not settled within
-- p_lease, the webhook is due again.
CREATE FUNCTION sandtrail.take_webhook(p_lease interval, p_busy text[])
RETURNS SETOF sandtrail.webhooks LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE sandtrail.webhooks SET due_at = now() + p_lease, tries = tries + 1 WHERE subject = (
        SELECT subject FROM sandtrail.webhooks WHERE state = 'due' AND due_at <= now() AND tenant <> ALL (p_busy)
        ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING *
$$;

CREATE FUNCTION sandtrail.settle_webhook(p_subject uuid, p_try integer, p_state text, p_again interval, p_outcome jsonb)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE sandtrail.webhooks SET state = p_state, due_at = CASE p_state WHEN 'due' THEN now() + p_again END, outcomes = outcomes || p_outcome
    WHERE subject = p_subject AND state = 'due' AND tries = p_try
$$;

-- tenant_secrets returns those that sign for a tenant, newest first. p_fresh is its first, if it has none.
CREATE FUNCTION sandtrail.tenant_secrets(p_tenant text, p_fresh bytea)
RETURNS bytea[] LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO sandtrail.webhook_secrets (tenant, secret) VALUES (p_tenant, p_fresh) ON CONFLICT DO NOTHING;
    SELECT array_remove(ARRAY[secret, CASE WHEN made_at > now() - interval '1 day' THEN previous END], NULL)
    FROM sandtrail.webhook_secrets WHERE tenant = p_tenant
$$;
