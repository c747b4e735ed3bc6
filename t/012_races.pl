# Every snapshot agrees with a journal in an ordinary table, while connections add, update, delete and load, roll back
# and prepare, and workers flush and compact a table whose sizes are tiny. WIDECOL_LONG_TESTS runs it for longer.

use strict;
use warnings;

use Test::More;
use WidecolTest qw(start_node);

my $rounds = $ENV{WIDECOL_LONG_TESTS} ? 1000 : 30;
my $node   = start_node( 'races', conf => <<~'CONF' );
    deadlock_timeout = 10ms
    max_prepared_transactions = 10
    default_transaction_isolation = 'repeatable read'
    widecol.memstore_limit = 1MB
    CONF

# A row's counter is the sum of its entries in the journal, and its map has their tags. Seventy rows of padding make
# a statement a load, and send a transaction over to private batches.
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE FOREIGN TABLE t (
        k integer, n bigint OPTIONS (counter 'true'), padding text, tags jsonb OPTIONS (family 'tags', qualifier '*')
    ) SERVER widecol OPTIONS (rowkey 'k', memstore_flushsize '8kB', blocksize '8kB', max_filesize '32kB');
    CREATE TABLE journal (k integer, n bigint, tag text);
    CREATE INDEX ON journal (k);

    CREATE PROCEDURE add(low integer, high integer, tag text) LANGUAGE sql AS $$
        INSERT INTO t SELECT k, k, repeat('x', 1000), jsonb_build_object(tag, 1) FROM generate_series(low, high) k;
        INSERT INTO journal SELECT k, k, tag FROM generate_series(low, high) k $$;

    CREATE PROCEDURE write(action integer, low integer, tag text) LANGUAGE plpgsql AS $$
    BEGIN
        CASE WHEN action <= 8 THEN
            CALL add(low, low + 2, tag);
        WHEN action <= 11 THEN
            WITH changed AS (UPDATE t SET n = n + 7 WHERE k BETWEEN low AND low + 2 RETURNING k)
            INSERT INTO journal SELECT k, 7 FROM changed;
        WHEN action <= 18 THEN
            WITH gone AS (DELETE FROM t WHERE k BETWEEN low AND low + 9 RETURNING k)
            DELETE FROM journal WHERE k IN (TABLE gone);
        WHEN action = 19 THEN
            CALL add(low, low + 70, tag);
        ELSE
            FOR i IN 0..9 LOOP CALL add(low + 5 * i, low + 5 * i + 9, tag); END LOOP;
        END CASE;
    END $$;

    CREATE VIEW differences AS
    SELECT * FROM (SELECT k, n, tags FROM t) got FULL JOIN (
        SELECT k, sum(n) AS total, jsonb_object_agg(tag, 1) FILTER (WHERE tag IS NOT NULL) AS all_tags
        FROM journal GROUP BY k) expected USING (k)
    WHERE (n, tags) IS DISTINCT FROM (total, all_tags);

    CREATE PROCEDURE compare() LANGUAGE plpgsql AS $$
    DECLARE
        difference text := (SELECT d::text FROM differences d LIMIT 1);
    BEGIN
        ASSERT difference IS NULL, difference;
        ASSERT (SELECT (count(*), sum(n)) FROM t) IS NOT DISTINCT FROM (SELECT (count(DISTINCT k), sum(n)) FROM journal);
    END $$;
    SQL

# pgbench repeats a transaction that fails with 40001 or a deadlock, and stops at any other error.
my $script = <<~'SQL';
    \set first random(1, 20)
    \set second random(1, 20)
    \set low random(1, 400)
    \set other random(1, 400)
    \set tag random(1, 6)
    \set fate random(1, 30)
    BEGIN;
    CALL write(:first, :low, ':tag');
    \if :fate % 3 = 0
    SAVEPOINT s;
    CALL write(:second, :other, ':tag');
    CALL compare();
    ROLLBACK TO s;
    \elif :fate = 1
    SELECT pg_sleep(0.1);
    \elif :fate = 2
    SELECT widecol.flush('t');
    \endif
    CALL write(:second, :low + 1, ':tag');
    CALL compare();
    \if :fate % 10 = 4
    ROLLBACK;
    \elif :fate % 10 = 5
    PREPARE TRANSACTION ':client_id';
    COMMIT PREPARED ':client_id';
    \else
    COMMIT;
    \endif
    \if :fate = 7
    SELECT widecol.compact('t', major => true);
    \endif
    SQL
$node->pgbench(
    "--no-vacuum --client=5 --transactions=$rounds --random-seed=12 --max-tries=10000",
    0,
    [qr{processed: (\d+)/\1\n}],
    [qr{\A[^\n]*random seed[^\n]*\n\z}],
    'no snapshot differs',
    { races => $script }
);

$node->stop('immediate');
$node->start;
is( $node->safe_psql( 'postgres', 'SELECT count(*) > 0, (SELECT count(*) FROM differences) FROM t' ),
    't|0', 'nor does the table after a crash' );

done_testing();
