-- What the first release's workers call, on today's indexes and locks. They claim one job at a time, oldest first.

DO $$
DECLARE
    change text[];
BEGIN
    FOREACH change SLICE 1 IN ARRAY ARRAY[
        ['choose', 'PERFORM pg_advisory_xact_lock(1398030339, hashtext(w.host));',
            'PERFORM pg_advisory_xact_lock(1398030339, hashtext(w.host)), pg_advisory_xact_lock_shared(1398030343, 0);'],
        ['choose', 'pg_advisory_xact_lock(1398030340, 0)', 'pg_advisory_xact_lock(1398030340, hashtext(c.tenant))'],
        ['choose', '(SELECT count(*) FROM sandtrail.live WHERE worker IS NOT NULL AND tenant = c.tenant) >= c.cap',
            '(SELECT t.o_room FROM sandtrail.tenant_room(c.tenant) AS t) <= 0'],
        ['choose', 'WHERE parked', 'WHERE parked AND worker IS NULL AND rank >= 0'],
        ['choose', 'tenant, rank, class', 'tenant, rank, flow'],
        ['choose', '(h.tenant, h.rank, h.class)', '(h.tenant, h.rank, h.flow)'],
        ['choose', 'h.class, h.needs', 'h.class, h.flow, h.needs'],
        ['choose', '(c.tenant, c.rank, c.class)', '(c.tenant, c.rank, c.flow) AND class = c.class'],
        ['start', 'reports = 0', 'reports = 0, extra_slots = 0'],
        -- Today's workers take any queued job from Postgres, so the heartbeat tells of all.
        ['heartbeat', 'WHERE parked', 'WHERE worker IS NULL AND rank >= 0']
    ] LOOP
        ASSERT strpos(pg_get_functiondef(('sandtrail.' || change[1])::regproc), change[2]) > 0, change[2];
        EXECUTE replace(pg_get_functiondef(('sandtrail.' || change[1])::regproc), change[2], change[3]);
    END LOOP;
END $$;
