-- grant_roles runs one function for each version of the schema, so that a version lists only the rights that it adds.
ALTER FUNCTION sandtrail.grant_roles RENAME TO grant_v1_roles;

CREATE FUNCTION sandtrail.grant_roles()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    reading constant text := 'sandtrail.weights, sandtrail.snapshot_quotas, sandtrail.isolations, sandtrail.workspace_jobs, sandtrail.kept_snapshots';
    workspaces constant name[] := '{reach_workspace, keep_snapshot, delete_snapshot, add_preview, revoke_previews, resend_webhook}';
    quotas constant name[] := '{snapshot_quota, snapshot_usage, requires_vm}';
    r record;
    f regprocedure;
BEGIN
    PERFORM sandtrail.grant_v1_roles();
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail_producer', reading, workspaces || quotas),
        ('sandtrail_api', reading || ', sandtrail.worker_runtimes, sandtrail.sandbox_states, sandtrail.sandbox_snapshots', workspaces || quotas ||
            '{publish_preview_url, find_preview, add_sandbox, remove_sandbox, change_sandbox, take_expired_sandboxes, set_sandbox_context,
              sandbox_tokens_of, sandbox_key, sandbox_of_signature, name_sandbox_snapshot,
              webhook_secrets_of, stored_webhook_secrets, reencrypt_webhook_secret}'),
        ('sandtrail_reader', reading, quotas),
        ('sandtrail_worker', 'sandtrail.weights, sandtrail.snapshot_quotas, sandtrail.isolations, sandtrail.build_states, sandtrail.images', quotas ||
            '{list_flows, start_jobs, finish_jobs, recover_claims, set_extra_slots, reject_unrunnable, waiting_processes, start_process,
              holding_of, holdings_of, route_holding, clear_notices, end_holding, report_late, commit_snapshot, read_pack,
              publish_runtimes, admit, record_checkout, rerun_image, lock_build, start_build, finish_build, publish_image, withdraw_image,
              erased_among, origin_of}')
    ) AS wanted(name, tables, functions) WHERE to_regrole(name) IS NOT NULL LOOP
        EXECUTE format('GRANT SELECT ON %s TO %I', r.tables, r.name);
        FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (r.functions) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', f, r.name);
        END LOOP;
    END LOOP;
    PERFORM sandtrail.grant_content_roles();
    PERFORM sandtrail.grant_signature_roles();
    PERFORM sandtrail.grant_audit_roles();
    PERFORM sandtrail.grant_tenant_role();
END $$;

SELECT sandtrail.grant_roles();
