# SERIALIZABLE allows no write skew.
# serializable_ordinary is a link to this spec and to its output, and runs on an ordinary table.

setup
{
    DO $$BEGIN
        EXECUTE 'CREATE ' || CASE WHEN current_setting('application_name') ~ '_ordinary'
            THEN 'TABLE t (k int PRIMARY KEY, n int, note text)'
            ELSE 'FOREIGN TABLE t (k int, n int, note text) SERVER widecol OPTIONS (rowkey ''k'', on_duplicate ''error'')'
        END;
    END$$;
    CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$BEGIN
        PERFORM widecol.compact(oid, major => true) FROM pg_class WHERE oid = 't'::regclass AND relkind = 'f';
    END$$;
    INSERT INTO t VALUES (1, 5, 'a'), (2, 5, 'b'), (3, 5, 'c');
}

teardown
{
    SET client_min_messages = warning;
    DO $$BEGIN EXECUTE format('DROP %s t CASCADE', (pg_identify_object('pg_class'::regclass, 't'::regclass, 0)).type); END$$;
    DROP FUNCTION tidy;
}

session one
step begin1    { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step sum1      { SELECT sum(n) FROM t; }
step absent1   { SELECT count(*) FROM t WHERE k = 5; }
step take1     { UPDATE t SET n = n - 10 WHERE k = 1; }
step insert1   { INSERT INTO t VALUES (4, 1, 'one'); }
step load1     { SET LOCAL widecol.write_buffer = '256kB';
                 INSERT INTO t SELECT i, 1, repeat('x', 200) FROM generate_series(10, 3000) i; }
step commit1   { COMMIT; }

session two
step begin2    { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step sum2      { SELECT sum(n) FROM t; }
step absent2   { SELECT count(*) FROM t WHERE k = 4; }
step insert2   { INSERT INTO t VALUES (5, 2, 'two'); }
step commit2   { COMMIT; }
# Where in a step the conflict shows is PostgreSQL's business, and so is its wording.
step take2     { DO $$BEGIN DELETE FROM t WHERE k = 2;
                 EXCEPTION WHEN serialization_failure THEN RAISE 'serialization failure'; END$$; }

session three
step tidy3     { SELECT tidy(); }
step read3     { SELECT count(*), sum(n) FROM t; }

permutation begin1 begin2 sum1 sum2 take1 commit1 take2 commit2 read3
permutation tidy3 begin1 begin2 sum1 sum2 take1 commit1 tidy3 take2 commit2 read3
permutation begin1 begin2 sum1 sum2 load1 commit1 take2 commit2 read3

# Each reads after the other's write, which it does not see.
permutation begin1 begin2 insert1 insert2 absent1 absent2 commit1 commit2 read3
permutation begin1 begin2 load1 insert2 sum1 sum2 commit1 commit2 read3

# One after the other, and a reader beside a writer.
permutation begin1 sum1 take1 commit1 begin2 sum2 take2 commit2 read3
permutation begin1 begin2 sum1 sum2 take1 commit1 sum2 commit2
