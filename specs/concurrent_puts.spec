# Puts and increments wait for no put, only for a row that is locked; cells_of tables follow the same rules.

setup
{
    CREATE FOREIGN TABLE t (k int, a text, b text, hits bigint OPTIONS (counter 'true'))
        SERVER widecol OPTIONS (rowkey 'k', versions '3');
    CREATE FOREIGN TABLE cells (k int, family text, qualifier text, ts timestamptz, value text)
        SERVER widecol OPTIONS (cells_of 't');
    INSERT INTO t VALUES (1, 'a0', 'b0', 1);
}

teardown { DROP FOREIGN TABLE cells, t; }

session one
setup { BEGIN; }
step put1      { INSERT INTO t VALUES (1, 'a1', 'b1', 10); }
step update1   { UPDATE t SET a = a || '+', hits = hits * 2; }
step delete1   { DELETE FROM t; }
step big1      { INSERT INTO t (k, hits) VALUES (1, 5000000000000000000); }
step many1     { INSERT INTO t (k, a) SELECT i, 'one' FROM generate_series(1, 20000) i; }
step odd1      { INSERT INTO t (k) SELECT 2 * i + 1 FROM generate_series(1, 10000) i ON CONFLICT DO NOTHING; }
step drop1     { DELETE FROM cells WHERE value = 'a0'; }
step commit1   { COMMIT; }
step rollback1 { ROLLBACK; }

session two
step put2      { INSERT INTO t VALUES (1, 'a2', NULL, 100); }
step update2   { UPDATE t SET a = a || '+', hits = hits * 2 WHERE k = 1; }
step big2      { INSERT INTO t (k, hits) VALUES (1, 5000000000000000000); }
step many2     { INSERT INTO t (k, a) SELECT i, 'two' FROM generate_series(1, 20000) i; }
step even2     { INSERT INTO t (k) SELECT 2 * i FROM generate_series(1, 10000) i ON CONFLICT DO NOTHING; }
step drop2     { DELETE FROM cells WHERE value IN ('a0', 'a2') RETURNING value; }
step snapshot2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step commit2   { COMMIT; }
step tidy2     { SELECT widecol.compact('t', major => true); }
step read2     { SELECT * FROM t WHERE k = 1; }
step count2    { SELECT a, count(*) FROM t GROUP BY a ORDER BY a; }
step history2  { SELECT value FROM cells WHERE qualifier = 'a'; }

# The later write wins each cell, whichever commits first, and increments add up.
permutation put1 put2 read2 commit1 read2
permutation put1 put2 tidy2 commit1 read2 history2
permutation put1 put2 rollback1 read2
permutation many1 many2 commit1 count2

permutation put1 update2 commit1 read2
permutation update1 put2 commit1 read2
permutation delete1 put2 commit1 read2

# A put reads nothing, so it conflicts with nothing that a snapshot has missed.
permutation snapshot2 put1 commit1 put2 read2 commit2 read2
permutation snapshot2 put1 commit1 update2 commit2

# Near the end of its range a counter is read under a lock.
permutation big1 big2 commit1 read2
permutation big1 big2 rollback1 read2

# Ten thousand exclusive locks each.
permutation odd1 even2 commit1 count2

permutation put2 drop1 drop2 commit1 history2
