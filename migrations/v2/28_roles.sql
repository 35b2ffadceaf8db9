-- The rights that this version adds to the roles. grant_roles first runs the function of the version before.
ALTER FUNCTION sandtrail.grant_roles RENAME TO grant_v1_roles;

CREATE FUNCTION sandtrail.grant_roles()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- Tables and views to read.
    settings constant text := 'sandtrail.weights, sandtrail.snapshot_quotas, sandtrail.isolations';
    jobs constant text := 'sandtrail.workspace_jobs, sandtrail.kept_snapshots, sandtrail.blobs, sandtrail.contents, sandtrail.blob_store';
    views constant text := 'audit.access, audit.changes, audit.repos, sandtrail.retention';
    signatures constant text := 'sandtrail.worker_keys, sandtrail.witnesses, sandtrail.cosignatures';
    -- Functions to call.
    read_settings constant name[] := '{snapshot_quota, snapshot_usage, requires_vm}';
    read_contents constant name[] := '{read_content, refuse_whole, confined_tenant, record_reads}';
    write_contents constant name[] := '{find_contents, upload_whole, begin_object, put_part, link_object, abandon_object, adopt_blob_store}';
    delete_contents constant name[] := '{due_objects, delete_object}';
    produce constant name[] := read_settings || read_contents || write_contents ||
        '{reach_workspace, keep_snapshot, delete_snapshot, add_preview, revoke_previews, resend_webhook}';
    r record;
    f regprocedure;
BEGIN
    PERFORM sandtrail.grant_v1_roles();
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail_producer', ARRAY[settings, jobs], produce),
        ('sandtrail_api',
            ARRAY[settings, jobs, views, signatures, 'sandtrail.worker_runtimes, sandtrail.sandbox_states, sandtrail.sandbox_snapshots'],
            produce || '{sign_in, sign_out, record_export, record_manifest, publish_preview_url, find_preview,
              add_sandbox, remove_sandbox, change_sandbox, take_expired_sandboxes, set_sandbox_context,
              sandbox_tokens_of, sandbox_key, sandbox_of_signature, name_sandbox_snapshot,
              webhook_secrets_of, stored_webhook_secrets, reencrypt_webhook_secret}'),
        ('sandtrail_worker',
            ARRAY[settings, signatures, 'sandtrail.blob_store, sandtrail.build_states, sandtrail.images'],
            read_settings || write_contents || delete_contents || '{job_contents, read_job_content, expire_uploads, apply_retention,
              publish_runtimes, admit, list_flows, start_jobs, finish_jobs, recover_claims, set_extra_slots, reject_unrunnable,
              waiting_processes, start_process, holding_of, holdings_of, route_holding, clear_notices, end_holding, report_late,
              commit_snapshot, read_pack, record_checkout, rerun_image, lock_build, start_build, finish_build, publish_image, withdraw_image,
              erased_among, origin_of, record_policy, record_rotation, add_worker_key, set_witness, add_cosignature}'),
        ('sandtrail_auditor', ARRAY[views, signatures], '{record_manifest}'),
        ('sandtrail_reader',
            ARRAY[settings, jobs, views, signatures, 'sandtrail.api_keys, sandtrail.confined_roles'],
            read_settings || read_contents || '{record_manifest}'),
        ('sandtrail_eraser',
            ARRAY[views, signatures, 'sandtrail.blob_store,
                sandtrail.workspace_origins, sandtrail.workspace_members, sandtrail.workspace_files, sandtrail.closing_workspaces'],
            delete_contents || '{erase_workspace, set_retention, unset_retention}')
    ) AS wanted(name, tables, functions) WHERE to_regrole(name) IS NOT NULL LOOP
        EXECUTE format('GRANT SELECT ON %s TO %I', array_to_string(r.tables, ', '), r.name);
        FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (r.functions) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', f, r.name);
        END LOOP;
    END LOOP;
    PERFORM sandtrail.grant_tenant_role();
END $$;

SELECT sandtrail.grant_roles();
