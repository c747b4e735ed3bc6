# An index stays exact under concurrent puts, and serves only the snapshots that it is right for.

setup
{
    CREATE FOREIGN TABLE indexed (k integer, a integer, b integer) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO indexed SELECT i, i, i FROM generate_series(1, 3000) i;
    SELECT widecol.create_index('indexed', 'by_a', ARRAY['a'], ARRAY['b']);
}

teardown { DROP FOREIGN TABLE indexed; }

session one
step begin1 { BEGIN; }
step put1 { INSERT INTO indexed VALUES (1, -1, NULL); }
step commit1 { COMMIT; }
step rollback1 { ROLLBACK; }
step change_b { UPDATE indexed SET b = -5 WHERE k = 5; }
step index_b { SELECT widecol.create_index('indexed', 'by_b', ARRAY['b']); }

session two
step snapshot2 { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step put2 { INSERT INTO indexed VALUES (1, NULL, -2); }
step put_other { INSERT INTO indexed VALUES (2, -1, NULL); }
step update2 { UPDATE indexed SET b = 0 WHERE a = 1 RETURNING *; }
step by_a { SELECT * FROM indexed WHERE a IN (-1, 1) ORDER BY k; }
step by_b { SELECT * FROM indexed WHERE b IN (-5, 5); }
step commit2 { COMMIT; }
step build2 { SELECT widecol.create_index('indexed', 'by_both', ARRAY['b', 'a']); }
step verify { SELECT count(*) AS faults FROM widecol.verify('indexed'); }

# Puts to one row take turns; puts to different rows do not wait.
permutation begin1 put1 put_other by_a put2 commit1 by_a verify
permutation begin1 put1 put2 rollback1 by_a verify

# An UPDATE that found its row through the index checks it again after a wait.
permutation begin1 put1 update2 commit1 by_a verify

# An old snapshot keeps its entries, and cannot replace those that it does not see.
permutation snapshot2 put1 by_a put2 commit2 by_a verify

# An index that is newer than the snapshot is not used.
permutation snapshot2 change_b index_b by_b commit2 by_b

# A build waits for the writers, and has their rows.
permutation begin1 put1 build2 commit1 verify
