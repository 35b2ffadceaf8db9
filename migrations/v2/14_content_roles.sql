-- grant_content_roles sets the rights on content. grant_roles calls it.
CREATE FUNCTION sandtrail.grant_content_roles()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    writing constant name[] := '{find_contents, upload_whole, begin_object, put_part, link_object, abandon_object, adopt_blob_store}';
    reading constant name[] := '{read_content, refuse_whole}';
    deleting constant name[] := '{due_objects, delete_object}';
    r record;
    f regprocedure;
BEGIN
    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA sandtrail FROM PUBLIC;
    FOR r IN SELECT * FROM (VALUES
        ('sandtrail_producer', '{sandtrail.blobs, sandtrail.contents}'::text[], writing || reading),
        ('sandtrail_api', '{sandtrail.blobs, sandtrail.contents}', writing || reading),
        ('sandtrail_worker', '{}', writing || deleting || '{job_contents, read_job_content, expire_uploads}'),
        ('sandtrail_reader', '{sandtrail.blobs, sandtrail.contents}', reading),
        ('sandtrail_eraser', '{}', deleting)
    ) AS wanted(name, tables, functions) WHERE to_regrole(name) IS NOT NULL LOOP
        EXECUTE format('GRANT SELECT ON %s TO %I', array_to_string(r.tables || '{sandtrail.blob_store}', ', '), r.name);
        FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'sandtrail'::regnamespace AND proname = ANY (r.functions) LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', f, r.name);
        END LOOP;
    END LOOP;
END $$;
