-- Released programs may be running. Taking these first, in the order in which jobs do, makes a deadlock unlikely.
LOCK sandtrail.jobs, sandtrail.live, sandtrail.offers;

-- Workspaces get an advisory lock number of their own. The sealer keeps the one that they shared, since
-- released workers name it. internal/lib/pglock lists all numbers.
DO $$
DECLARE
    f regproc;
BEGIN
    FOREACH f IN ARRAY '{sandtrail.offer_in_workspace, sandtrail.close_workspace}'::regproc[] LOOP
        EXECUTE replace(pg_get_functiondef(f), '1398030341', '1398030342');
    END LOOP;
END $$;
