# A row that expires, and is compacted away, after a statement has begun is left alone.

setup
{
    CREATE FOREIGN TABLE t (k int, at timestamptz, n int) SERVER widecol
        OPTIONS (rowkey 'k', timestamp_column 'at', ttl '1 hour');
}

teardown { DROP FOREIGN TABLE t; }

session writer
step put      { INSERT INTO t VALUES (1, clock_timestamp() - interval '1 hour' + interval '50 ms', 0); }
step update   { UPDATE t SET n = 1 WHERE (SELECT pg_advisory_xact_lock(1)) IS NOT NULL RETURNING k; }
step delete   { DELETE FROM t WHERE (SELECT pg_advisory_xact_lock(1)) IS NOT NULL RETURNING k; }

session upkeep
setup         { SELECT pg_advisory_lock(1); }
step expire   { DO $$BEGIN PERFORM pg_sleep(0.05); END$$; }
step compact  { DO $$BEGIN PERFORM widecol.flush('t'), widecol.compact('t', major => true); END$$; }
step release  { SELECT pg_advisory_unlock(1); }

permutation put update expire compact release
permutation put delete expire compact release
