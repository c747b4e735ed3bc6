# At SERIALIZABLE, concurrent puts of one row wait for nothing, and both commit only if some serial order fits.

setup
{
    CREATE FOREIGN TABLE t (k int, n int, hits bigint OPTIONS (counter 'true')) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO t VALUES (1, 0, 0), (2, 0, 0);
}

teardown { DROP FOREIGN TABLE t; }

session one
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read1     { SELECT n FROM t WHERE k = 1; }
step first1    { INSERT INTO t VALUES (1, 1); }
step second1   { INSERT INTO t VALUES (2, 1); }
step many1     { INSERT INTO t SELECT i, 1 FROM generate_series(100, 1, -1) i; }
step add1      { INSERT INTO t (k, hits) VALUES (1, 1); }
step commit1   { COMMIT; }

session two
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step first2    { INSERT INTO t VALUES (1, 2); }
step second2   { INSERT INTO t VALUES (2, 2); }
step add2      { INSERT INTO t (k, hits) VALUES (1, 1); }
step commit2   { COMMIT; }
step show2     { SELECT * FROM t WHERE k < 3; }

permutation first1 first2 second1 second2 commit2 commit1 show2
permutation first1 second2 first1 second2 commit2 commit1 show2
permutation add1 add2 add1 add2 commit1 commit2 show2

# Each would win one row.
permutation first1 first2 second2 second1 commit1 commit2 show2

# The first would overwrite what it has not read.
permutation read1 first2 commit2 first1 commit1 show2
permutation read1 first2 commit2 many1 commit1 show2
