# READ COMMITTED: a writer that has waited looks at the row again.
# read_committed_ordinary is a link to this spec and to its output, and runs on an ordinary table.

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
setup { BEGIN; }
step add1      { UPDATE t SET n = n + 1 WHERE k = 1; }
step add_all1  { UPDATE t SET n = n + 1; }
step swap1     { UPDATE t SET n = 6 WHERE k = 1 AND n = 5 RETURNING *; }
step note1     { UPDATE t SET note = NULL WHERE k = 1; }
step delete1   { DELETE FROM t WHERE k = 1; }
step move1     { UPDATE t SET k = 9, n = 50 WHERE k = 1; }
step shift1    { UPDATE t SET k = 1 WHERE k = 2; UPDATE t SET k = 8 WHERE k = 9; }
step insert1   { INSERT INTO t VALUES (4, 1, 'one'); }
step gate1     { SELECT pg_advisory_lock(1); }
step open1     { SELECT pg_advisory_unlock(1); }
step tidy1     { SELECT tidy(); }
step commit1   { COMMIT; }
step rollback1 { ROLLBACK; }

session two
step read2     { SELECT * FROM t ORDER BY k; }
step add2      { UPDATE t SET n = n + 10 WHERE k = 1 RETURNING *; }
step add_all2  { UPDATE t SET n = n + 10; }
step other2    { UPDATE t SET n = 0 WHERE k = 2; }
step swap2     { UPDATE t SET n = 7 WHERE k = 1 AND n = 5 RETURNING *; }
step delete2   { DELETE FROM t WHERE n = 5 AND k < 3 RETURNING *; }
step take2     { DELETE FROM t WHERE note = 'a' RETURNING *; }
step join2     { UPDATE t SET n = t.n + o.n + v.more FROM t o, (VALUES (1, 100), (1, 100), (2, 200)) v (k, more)
                 WHERE t.k = v.k AND o.k = t.k + 1 RETURNING t.*; }
step nested2   { WITH w AS (UPDATE t SET n = n + (SELECT max(n) FROM t) RETURNING *) SELECT * FROM w ORDER BY k; }
step slow2     { UPDATE t SET n = n + 10 WHERE (SELECT pg_advisory_xact_lock(1)) IS NOT NULL; }
step insert2   { INSERT INTO t VALUES (4, 2, 'two') ON CONFLICT DO NOTHING RETURNING *; }
step reuse2    { INSERT INTO t VALUES (1, 2, 'two') ON CONFLICT DO NOTHING RETURNING *; }
step strict2   { DO $$BEGIN INSERT INTO t VALUES (4, 2, 'two');
                 EXCEPTION WHEN unique_violation THEN RAISE 'duplicate'; END$$; }
step lock2     { SELECT * FROM t WHERE note = 'a' FOR UPDATE; }
step trigger2  { CREATE FUNCTION pg_temp.show() RETURNS trigger LANGUAGE plpgsql
                 AS $$BEGIN NEW.note := OLD.n || ' to ' || NEW.n; RETURN NEW; END$$;
                 CREATE TRIGGER show BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION pg_temp.show(); }

# Neither readers nor writers of other rows wait.
permutation add1 insert1 read2 other2 commit1 read2

# Increments, and compare-and-set.
permutation add1 add2 commit1
permutation add1 add2 rollback1
permutation note1 add_all2 commit1 read2
permutation swap1 swap2 commit1 read2
permutation swap1 swap2 rollback1

permutation delete1 add2 commit1 read2
permutation add1 delete2 commit1
permutation add1 take2 commit1
permutation add_all1 join2 commit1
permutation add_all1 nested2 commit1
permutation trigger2 add1 add2 commit1

# The change was committed, and compacted, before the second writer came to the row.
permutation gate1 slow2 add1 commit1 tidy1 open1 read2

# A row is followed to its new key.
permutation move1 add2 commit1 read2
permutation move1 add_all2 commit1 read2
permutation move1 shift1 add_all2 commit1 read2
permutation move1 take2 commit1
permutation move1 lock2 commit1
permutation gate1 slow2 move1 commit1 tidy1 open1 read2

# Put if absent.
permutation insert1 insert2 commit1 read2
permutation insert1 insert2 rollback1
permutation insert1 strict2 commit1
permutation delete1 reuse2 commit1
