# REPEATABLE READ keeps its snapshot, and raises 40001 for a row that has changed since.
# repeatable_read_ordinary is a link to this spec and to its output, and runs on an ordinary table.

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
step begin1    { BEGIN; }
step add1      { UPDATE t SET n = n + 1 WHERE k = 1; }
step same1     { UPDATE t SET n = n WHERE k = 1; }
step other1    { UPDATE t SET n = n + 1 WHERE k = 2; }
step delete1   { DELETE FROM t WHERE k = 1; }
step insert1   { INSERT INTO t VALUES (4, 1, 'one'); }
step lock1     { SELECT k FROM t WHERE k = 1 FOR UPDATE; }
step tidy1     { SELECT tidy(); }
step commit1   { COMMIT; }
step rollback1 { ROLLBACK; }

session two
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM FROM t; END$$; }
step read2     { SELECT * FROM t ORDER BY k; }
step add2      { UPDATE t SET n = n + 10 WHERE k = 1 RETURNING *; }
step again2    { UPDATE t SET n = n + 10 WHERE k <> 2; }
step delete2   { DELETE FROM t WHERE k = 1; }
step share2    { SELECT * FROM t WHERE k = 1 FOR SHARE; }
step insert2   { INSERT INTO t VALUES (4, 2, 'two') ON CONFLICT DO NOTHING; }
step reuse2    { INSERT INTO t VALUES (1, 2, 'two') ON CONFLICT DO NOTHING; }
teardown { ROLLBACK; }

permutation add1 insert1 tidy1 read2
permutation add1 add2
permutation add1 tidy1 delete2
permutation same1 tidy1 add2
permutation delete1 add2
permutation delete1 tidy1 add2
permutation add1 share2
permutation insert1 insert2
permutation begin1 add1 add2 commit1

# None of these is a conflict.
permutation begin1 add1 add2 rollback1
permutation begin1 lock1 add2 commit1
permutation other1 tidy1 add2 other1 tidy1 again2 read2
permutation delete1 reuse2
