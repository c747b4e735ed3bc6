# ALTER and DROP beside other transactions.

setup
{
    CREATE FOREIGN TABLE t (k integer, v integer) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO t VALUES (1, 1);
}
teardown { DROP FOREIGN TABLE IF EXISTS t; }

session client
step begin    { BEGIN; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step put      { INSERT INTO t VALUES (2, NULL), (3, 3); }
step read     { SELECT * FROM t ORDER BY k; }
step commit   { COMMIT; }

session owner
step convert  { ALTER FOREIGN TABLE t ALTER v TYPE numeric(2, 1), ADD c text DEFAULT 'filled'; }
step add      { ALTER FOREIGN TABLE t ADD c text, ALTER v TYPE bigint; }
step not_null { ALTER FOREIGN TABLE t ALTER v SET NOT NULL; }
step drop     { DROP FOREIGN TABLE t; }

# An ALTER waits for writers, and then covers their rows.
permutation begin put convert commit read
permutation begin put not_null commit
permutation begin put drop read commit

# An older snapshot never reads NULL in place of what an ALTER wrote.
permutation snapshot convert read commit read
permutation snapshot add read commit
