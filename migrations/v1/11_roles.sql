-- Six roles that cannot log in, to be granted to those that can. None may write to any table: all
-- writing goes through SECURITY DEFINER functions.

-- grant_roles makes the roles if it may, and sets their rights in this database. It can be run again.
-- Functions are granted by name, so that a change of parameters needs no change here.
CREATE FUNCTION sandtrail.grant_roles()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    views constant text := 'audit.jobs, audit.executions, audit.security_events, audit.files, audit.code, audit.events,
        audit.network_log, audit.packages, sandtrail.leaves, sandtrail.checkpoints';
    results constant text := 'sandtrail.jobs, sandtrail.live, sandtrail.results, sandtrail.executions, sandtrail.events,
        sandtrail.chunks, sandtrail.files, sandtrail.blobs, audit.jobs';
    fleet constant text := 'sandtrail.live, sandtrail.workers, sandtrail.offers, sandtrail.runtimes, sandtrail.tenants,
        sandtrail.workspaces, sandtrail.secret_keys';
    r record;
    f regprocedure;
BEGIN
    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA sandtrail FROM PUBLIC;
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail_producer', ARRAY[results, fleet], '{submit, describe_batch, cancel, close_workspace}'::name[]),
        ('sandtrail_api',
            ARRAY[views, results, fleet, 'audit.output_chunks, audit.contents, sandtrail.unsealed,
                sandtrail.api_keys, sandtrail.batches, sandtrail.webhooks, sandtrail.judge0_submissions'],
            '{submit, describe_batch, describe_judge0, cancel, close_workspace, batch_jobs,
              ripen_webhooks, take_webhook, settle_webhook, tenant_secrets}'),
        ('sandtrail_worker',
            ARRAY[fleet, 'sandtrail.jobs, sandtrail.events, sandtrail.unsealed, sandtrail.leaves, sandtrail.checkpoints'],
            '{submit, heartbeat, offer, withdraw_offers, park, claim, report, reap, seal, add_checkpoint, record_restart,
              keep_code, test_data, publish_secret_key, tend_workspaces}'),
        ('sandtrail_auditor', ARRAY[views], '{record_export}'),
        ('sandtrail_reader', ARRAY[views, results, fleet, 'audit.output_chunks, audit.contents, sandtrail.unsealed'], '{record_export}'),
        ('sandtrail_eraser', ARRAY[views], '{hold, remove}')
    ) AS wanted(name, tables, functions) LOOP
        BEGIN
            IF to_regrole(r.name) IS NULL THEN
                EXECUTE format('CREATE ROLE %I NOLOGIN', r.name);
            END IF;
        EXCEPTION
            -- Roles belong to the whole cluster, so another database's migration may have come first.
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                RAISE WARNING 'the role % is missing; create it, then run SELECT sandtrail.grant_roles()', r.name;
                CONTINUE;
        END;
        EXECUTE format('GRANT USAGE ON SCHEMA sandtrail, audit TO %I', r.name);
        EXECUTE format('GRANT SELECT ON sandtrail.migrations, sandtrail.fleet, %s TO %I', array_to_string(r.tables, ', '), r.name);
        FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (r.functions) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', f, r.name);
        END LOOP;
    END LOOP;
END $$;

SELECT sandtrail.grant_roles();
