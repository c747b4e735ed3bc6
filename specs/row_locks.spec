# FOR UPDATE and FOR SHARE, savepoints and deadlocks.
# row_locks_ordinary is a link to this spec and to its output, and runs on an ordinary table.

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
setup { BEGIN; SET LOCAL deadlock_timeout = '100s'; }
step lock1     { SELECT * FROM t WHERE k = 1 FOR UPDATE; }
step share1    { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step first1    { SELECT * FROM t WHERE n = 5 ORDER BY note DESC LIMIT 1 FOR UPDATE; }
step add1      { UPDATE t SET n = n + 1 WHERE k = 1; }
step second1   { UPDATE t SET n = n + 1 WHERE k = 2; }
step delete1   { DELETE FROM t WHERE k = 1; }
step save1     { SAVEPOINT s; }
step undo1     { ROLLBACK TO s; }
step release1  { RELEASE s; }
step commit1   { COMMIT; }

session two
setup { BEGIN; SET LOCAL deadlock_timeout = '10ms'; }
step lock2     { SELECT * FROM t WHERE k = 1 FOR UPDATE; }
step share2    { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step nowait2   { SELECT * FROM t WHERE k = 1 FOR UPDATE NOWAIT; }
step skip2     { SELECT * FROM t ORDER BY k FOR UPDATE SKIP LOCKED; }
step first2    { SELECT * FROM t WHERE n = 5 ORDER BY k LIMIT 1 FOR UPDATE; }
step join2     { SELECT * FROM t a JOIN t b ON b.k = a.k - 1 ORDER BY a.k FOR UPDATE; }
step add2      { UPDATE t SET n = n + 10 WHERE k = 1 RETURNING *; }
step second2   { UPDATE t SET n = n + 10 WHERE k = 2; }
step commit2   { COMMIT; }

session three
step add3      { UPDATE t SET n = n * 2 WHERE k = 1 RETURNING *; }
step tidy3     { SELECT tidy(); }

permutation lock1 tidy3 add2 commit1 commit2
permutation lock1 share2 add1 commit1 commit2
permutation share1 share2 add3 commit1 commit2
permutation share1 lock2 add1 commit1 commit2
permutation lock1 nowait2 commit1 commit2
permutation delete1 lock2 commit1 commit2

# Only the rows that are returned are locked, and a row that stops matching makes way for the next.
permutation first1 skip2 commit1 commit2
permutation add1 first2 commit1 commit2
permutation add1 join2 commit1 commit2

# A rollback to a savepoint gives up the locks taken since, and no others.
permutation save1 add1 add2 undo1 commit2 commit1
permutation lock1 save1 add1 undo1 add2 commit1 commit2
permutation save1 add1 release1 add2 commit1 commit2

permutation add1 second2 second1(add2) add2(*) commit2 commit1
