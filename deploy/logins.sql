-- Makes a login for each of four of the schema's roles, with passwords from the environment.
-- Run it with psql after `worker migrate`, and again to change a password. It needs psql 15 or later.
\set ON_ERROR_STOP on
\getenv worker WORKER_PASSWORD
\getenv api API_PASSWORD
\getenv producer PRODUCER_PASSWORD
\getenv auditor AUDITOR_PASSWORD

SELECT CASE WHEN to_regrole(name) IS NULL THEN format('CREATE ROLE %I LOGIN IN ROLE %I', name, 'sandtrail_' || name) END,
    format('ALTER ROLE %I PASSWORD %L', name, password)
FROM (VALUES ('worker', :'worker'), ('api', :'api'), ('producer', :'producer'), ('auditor', :'auditor')) AS logins(name, password)
\gexec
