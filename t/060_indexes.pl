# Indexes stay exact through a seeded history of writes, through concurrent ones, and through a crash.
# WIDECOL_SEED picks another history.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node same_rows);

my $seed = $ENV{WIDECOL_SEED} // 1;
srand $seed;
note "seed $seed";

my $node = start_node('indexes');

sub number {
    my ($below) = @_;
    return int rand $below;
}

sub cell {
    return number(4) ? number(12) : 'NULL';
}

# Timestamps fall well inside and outside both lifetimes of the table with a TTL.
sub put {
    my $age = (qw(0 0 10 20 90 100 3000))[ number(7) ];
    return sprintf q{('k%d', %d, %s, %s::text, %s, now() - interval '%d min')}, number(8), number(5), cell(), cell(),
      cell(), $age;
}

sub random_write {
    my @writes = (
        ( 'INSERT INTO t VALUES ' . join ', ', map { put() } 0 .. number(6) ) x 4,
        sprintf( 'INSERT INTO t VALUES %s ON CONFLICT DO NOTHING',              put() ),
        sprintf( 'UPDATE t SET a = %s WHERE b = %d::text',                      cell(),          number(12) ),
        sprintf( 'UPDATE t SET a = a + 1, c = %s WHERE a BETWEEN %d AND 9',     cell(),          number(12) ),
        sprintf( q{UPDATE t SET n = n + 1000 + %d WHERE n < 5 AND a = %d},      5 * number(1e8), number(12) ),
        sprintf( 'DELETE FROM t WHERE a = %d',                                  number(12) ),
        sprintf( q{DELETE FROM cells WHERE k = 'k%d' AND value = %d::text},     number(8), number(12) ),
        sprintf( q{INSERT INTO cells VALUES ('k%d', 0, 'cf', 'c', NULL, '%d')}, number(8), number(12) ),
        q{SELECT widecol.flush('t')},
        q{SELECT widecol.compact('t', true)},
    );
    return $writes[ number( scalar @writes ) ] . ";\n";
}

sub random_history {
    my $history = q{};
    for ( 1 .. 25 ) {
        my $ending = number(5) ? 'COMMIT' : 'ROLLBACK';
        $history .= sprintf "BEGIN; %s SAVEPOINT s; %s %s SAVEPOINT s; %s SELECT check_indexes(); $ending;\n",
          random_write(), random_write(), number(2) ? 'RELEASE' : 'ROLLBACK TO', random_write();
    }
    return $history;
}

# Costs are set so that each of these queries goes through an index.
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE FUNCTION check_indexes() RETURNS void LANGUAGE plpgsql SET enable_sort = off SET jit = off AS $$
    DECLARE
        query text;
        line text;
        plan text;
        indexed text;
        plain text;
    BEGIN
        FOREACH query IN ARRAY ARRAY['SELECT k, n, a, c FROM t ORDER BY a', 'SELECT * FROM t WHERE a > 3 ORDER BY a DESC',
                                     'SELECT k, n, a, b FROM t ORDER BY b DESC, a'] LOOP
            SET LOCAL widecol.enable_pushdown = on;
            plan := '';
            FOR line IN EXECUTE 'EXPLAIN ' || query LOOP
                plan := plan || line;
            END LOOP;
            ASSERT plan ~ 'Index: ', plan;
            query := format('SELECT string_agg(q::text, '' '' ORDER BY q::text) FROM (%s) q', query);
            EXECUTE query INTO indexed;
            SET LOCAL widecol.enable_pushdown = off;
            EXECUTE query INTO plain;
            ASSERT indexed IS NOT DISTINCT FROM plain, format('%s gave %s, not %s', query, indexed, plain);
        END LOOP;
        SET LOCAL widecol.enable_pushdown = on;
    END
    $$;
    SQL

for my $options (
    q{rowkey 'k, n DESC'},
    q{rowkey 'reverse(k), n', salt_buckets '3', versions '3', keep_deleted_cells 'true'},
    q{rowkey 'k, n', versions '2', "brief.ttl" '1 hour', ttl '1 day', "kept.min_versions" '1'},
  )
{
    $node->safe_psql( 'postgres', <<~"SQL" );
        DROP FOREIGN TABLE IF EXISTS t CASCADE;
        CREATE FOREIGN TABLE t (
            k text, n integer, a integer OPTIONS (family 'brief'), b text OPTIONS (family 'kept') COLLATE "C", c integer,
            at timestamptz
        ) SERVER widecol OPTIONS ($options, timestamp_column 'at');
        CREATE FOREIGN TABLE cells (k text, n integer, family text, qualifier text, ts timestamptz, value text)
            SERVER widecol OPTIONS (cells_of 't');
        SELECT widecol.create_index('t', 'by_a', '{a}', '{c}'), widecol.create_index('t', 'by_b', '{b DESC, a}');
        SQL
    my ( undef, undef, $errors ) = $node->psql( 'postgres', random_history() );
    is( $errors, q{}, "index scans give the table's rows: $options" );
    is( $node->safe_psql( 'postgres', q{SELECT * FROM widecol.verify('t')} ), q{}, 'and no entry is wrong' );
}

$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE FOREIGN TABLE hot (k integer, a integer, b integer)
        SERVER widecol OPTIONS (rowkey 'k', memstore_flushsize '16kB');
    SELECT widecol.create_index('hot', 'by_a', '{a}', '{b}');
    SQL
$node->pgbench(
    "--no-vacuum --client=4 --transactions=150 --random-seed=$seed",
    0,
    [qr{processed: 600/600}],
    [qr/\A[^\n]*random seed[^\n]*\n\z/],
    'concurrent writes to a few rows',
    {
        '060_writes' => <<~'SQL' } );
            \set k random(1, 6)
            \set v random(1, 100)
            INSERT INTO hot VALUES (:k, :v, NULL);
            INSERT INTO hot VALUES (:v % 6, NULL, :k);
            UPDATE hot SET a = a + 1, b = NULL WHERE k = :v % 12;
            DELETE FROM hot WHERE k = :v % 20;
            SQL

# The trigger's query makes the statement's rows spill, which fails halfway for want of a temporary file.
is( $node->safe_psql( 'postgres', <<~'SQL' ), "\n400|1", 'an error that is caught during a spill loses no entry' );
    CREATE FOREIGN TABLE wide (k integer, v text, failed boolean) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO wide SELECT i, repeat('old', 400) FROM generate_series(1, 400) i;
    SELECT widecol.create_index('wide', 'by_v', '{v}');
    CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        SET LOCAL temp_file_limit = 0;
        PERFORM FROM wide WHERE v = 'new';
        RETURN new;
    EXCEPTION WHEN configuration_limit_exceeded THEN
        new.failed := true;
        RETURN new;
    END
    $$;
    CREATE TRIGGER look BEFORE INSERT ON wide FOR EACH ROW WHEN (new.k = 350) EXECUTE FUNCTION look();
    INSERT INTO wide SELECT i, 'new' FROM generate_series(1, 400) i;
    SELECT * FROM widecol.verify('wide');
    SELECT count(*), (SELECT count(failed) FROM wide) FROM wide_by_v WHERE v = 'new';
    SQL

# This statement outgrows the write buffer, and overwrites rows of its own.
$node->safe_psql( 'postgres', <<~'SQL' );
    SET widecol.write_buffer = '1MB';
    INSERT INTO hot SELECT 100 + i % 50000, i, nullif(i % 3, 0) FROM generate_series(1, 60000) i;
    SQL
$node->stop('immediate');
$node->start;
same_rows( $node, 'SELECT k, a, b FROM hot_by_a', 'TABLE hot', 'the index has the rows after a crash' );

done_testing();
