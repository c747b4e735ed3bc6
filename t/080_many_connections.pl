# Many connections that write the same rows lose nothing, while flushes and compactions run.

use strict;
use warnings;

use Test::More;
use WidecolTest qw(start_node);

my $rounds = $ENV{WIDECOL_LONG_TESTS} ? 2000 : 40;
my $node   = start_node('many');

sub query {
    my ($sql) = @_;
    return $node->safe_psql( 'postgres', $sql );
}

# Runs the script $rounds times in each of 16 connections. One time in thirty, a connection does maintenance first.
sub race {
    my ( $name, $script ) = @_;
    my $maintenance = <<~'SQL';
        \set chance random(1, 60)
        SELECT CASE :chance::int WHEN 1 THEN widecol.flush('t') WHEN 2 THEN widecol.compact('t', major => true) END;
        SQL
    $node->pgbench(
        "--no-vacuum --client=16 --transactions=$rounds --protocol=prepared --max-tries=0 --latency-limit=100000",
        0,        [qr{processed: (\d+)/\1\n}],
        [qr{^$}], $name, { $name =~ s/\W/_/gr => $maintenance . $script }
    );
    return;
}

sub fresh_table {
    my ($rows) = @_;
    query(<<~"SQL");
        DROP FOREIGN TABLE IF EXISTS t;
        CREATE FOREIGN TABLE t (k int, n int, hits bigint OPTIONS (counter 'true'), owner int)
            SERVER widecol OPTIONS (rowkey 'k');
        INSERT INTO t SELECT i, 0, 0 FROM generate_series(1, $rows) i;
        TRUNCATE wins;
        SQL
    return;
}

query('CREATE TABLE wins (k int, who int)');
my $total = 16 * $rounds;

fresh_table(2);
race( 'increments', <<~'SQL' );
    \set k random(1, 2)
    INSERT INTO t (k, hits) VALUES (:k, 1);
    UPDATE t SET n = n + 1, hits = hits + 1 WHERE k = :k;
    SQL
is( query('SELECT sum(n), sum(hits) / 2.0 = sum(n) FROM t'), "$total|t", 'no increment of either kind is lost' );

fresh_table(1);
race( 'compare-and-set', <<~'SQL' );
    SELECT n AS seen FROM t \gset
    WITH won AS (UPDATE t SET n = :seen::int + 1 WHERE n = :seen RETURNING n) INSERT INTO wins SELECT n FROM won;
    SQL
is( query('SELECT count(*) = (SELECT n FROM t), count(*) = count(DISTINCT k) FROM wins'),
    't|t', 'each value is set by one connection' );

fresh_table(0);
race( 'put if absent', <<~"SQL" );
    \\set k random(1, $rounds)
    WITH won AS (INSERT INTO t (k, owner) VALUES (:k, :client_id) ON CONFLICT DO NOTHING RETURNING k, owner)
        INSERT INTO wins TABLE won;
    SQL
is(
    query('SELECT count(*) FROM wins'),
    query('SELECT count(*) FROM wins JOIN t USING (k) WHERE who = owner'),
    'the one winner of each key owns it'
);
is( query('SELECT count(*) FROM wins'), query('SELECT count(*) FROM t'), 'and each key has a winner' );

fresh_table($total);
race( 'a queue', <<~'SQL' );
    WITH taken AS (DELETE FROM t WHERE k = (SELECT k FROM t ORDER BY k LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING k)
        INSERT INTO wins TABLE taken;
    SQL
is( query('SELECT count(*), count(DISTINCT k), (SELECT count(*) FROM t) FROM wins'),
    "$total|$total|0", 'each job is taken once' );

fresh_table(1);
race( 'moving keys', 'UPDATE t SET k = k + 1, n = n + 1;' );
is( query('SELECT k - 1, n FROM t'), "$total|$total", 'a row that keeps moving misses no update' );

# pgbench repeats a transaction that fails with 40001. A reader that saw half a transfer would divide by zero.
fresh_table(100);
race( 'transfers', <<~'SQL' );
    \set low random(1, 50)
    \set high random(51, 100)
    BEGIN ISOLATION LEVEL REPEATABLE READ;
    SELECT n AS seen FROM t WHERE k = :low \gset
    UPDATE t SET n = :seen::int - 1 WHERE k = :low;
    UPDATE t SET n = n + 1 WHERE k = :high;
    SELECT 1 / (sum(n) = 0)::int FROM t;
    COMMIT;
    SQL
is( query('SELECT sum(n), sum(n) FILTER (WHERE k > 50) FROM t'), "0|$total", 'REPEATABLE READ loses no transfer' );

fresh_table(0);
$rounds = int( $rounds / 10 );
race( 'numbering', <<~'SQL' );
    BEGIN ISOLATION LEVEL SERIALIZABLE;
    INSERT INTO t (k, hits) SELECT count(*), 1 FROM t;
    COMMIT;
    SQL
is( query('SELECT count(*), max(hits) FROM t'), 16 * $rounds . '|1', 'SERIALIZABLE hands out each number once' );

done_testing();
