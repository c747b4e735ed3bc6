# Transactions that lock or move more rows than are kept track of one by one.

setup
{
    CREATE FOREIGN TABLE t (k int, n int) SERVER widecol OPTIONS (rowkey 'k');
    CREATE FOREIGN TABLE long_keys (k text, n int) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO t SELECT i, 0 FROM generate_series(1, 21001) i;
}

teardown { DROP FOREIGN TABLE t, long_keys; }

session one
setup { BEGIN; }
step move1     { UPDATE t SET k = -k WHERE k <= 10000; }
step most1     { UPDATE t SET n = n + 1 WHERE k <= 21000; }
step save1     { SAVEPOINT s; }
step undo1     { ROLLBACK TO s; }
step rename1   { UPDATE long_keys SET k = k || '.'; }
step load1     { INSERT INTO t SELECT i, 1 FROM generate_series(30001, 51000) i; }
step commit1   { COMMIT; }

session two
step begin2    { BEGIN; }
step move2     { UPDATE t SET k = -k WHERE k BETWEEN 10001 AND 20000; }
step last2     { UPDATE t SET n = n + 10 WHERE k = 21001; }
step late2     { UPDATE t SET n = n + 10 WHERE k = 21000; }
step fill2     { INSERT INTO long_keys SELECT i || repeat('k', 30000), 0 FROM generate_series(1, 80) i; }
step add2      { UPDATE long_keys SET n = n + 1; }
step commit2   { COMMIT; }
step sum2      { SELECT count(*) FILTER (WHERE k < 0) AS moved, sum(n) FROM t; }

session three
step begin3    { BEGIN; }
step load3     { INSERT INTO t SELECT i, 1 FROM generate_series(40001, 61000) i; }
step last3     { INSERT INTO t VALUES (21001, 100); }
step commit3   { COMMIT; }

# Ten thousand rows each, with two keys a row, wait for nothing.
permutation move1 move2 commit1 sum2

# A larger writer locks the whole table, but for rows that others held first, until it is rolled back.
permutation most1 last2 commit1 sum2
permutation begin2 last2 most1 last2 commit2 commit1 sum2
permutation begin2 late2 most1 commit2 commit1 sum2
permutation save1 most1 last2 undo1 most1 last2 commit1 sum2

# Large loads never wait for each other.  An UPDATE waits for those that came before it, and for
# a later one only if that puts its key, before or after it has locked the table.
permutation load1 last2 begin3 load3 commit1 last3 commit3 sum2
permutation load1 last2 begin3 load3 last3 commit1 commit3 sum2
permutation load1 begin3 last3 last2 load3 commit1 commit3 sum2

# A row that cannot be followed is an error, not a lost update.
permutation fill2 rename1 add2 commit1
