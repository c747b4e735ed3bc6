# Row locks of large and of prepared transactions. WIDECOL_LONG_TESTS=1 updates ten million rows.

use strict;
use warnings;

use IPC::Run;
use Test::More;
use WidecolTest qw(start_node sql_fails);

my $rows = $ENV{WIDECOL_LONG_TESTS} ? 10_000_000 : 100_000;
my $node = start_node( 'large', conf => "max_prepared_transactions = 5\nmax_locks_per_transaction = 10" );

sub query {
    my ($sql) = @_;
    return $node->safe_psql( 'postgres', $sql );
}

sub is_locked {
    my ( $sql, $name ) = @_;
    return sql_fails( $node, "SET lock_timeout = '20ms'; $sql", qr/55P03/, $name );
}

query(<<~"SQL");
    CREATE FOREIGN TABLE t (k int, n int, note text) SERVER widecol OPTIONS (rowkey 'k');
    CREATE FOREIGN TABLE small (k int, n int) SERVER widecol OPTIONS (rowkey 'k');
    INSERT INTO t SELECT i, 0, 'row ' || i FROM generate_series(1, $rows) i;
    INSERT INTO small SELECT i, 0 FROM generate_series(1, 5) i;
    SQL

# The backend's peak, less the pages of shared memory that it has touched.
my ( $locks, $peak_kb ) = split /\n/, query(<<~'SQL');
    SET widecol.write_buffer = '4MB';
    BEGIN;
    UPDATE t SET n = n + 1;
    SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid();
    SELECT substring(status FROM 'VmHWM:\s*(\d+)')::int - substring(status FROM 'RssShmem:\s*(\d+)')::int
    FROM pg_read_file('/proc/self/status') status;
    PREPARE TRANSACTION 'large';
    SQL
cmp_ok( $locks,   '<', 20,      'an UPDATE of all rows takes a few of the locks of PostgreSQL' );
cmp_ok( $peak_kb, '<', 100_000, 'and bounded memory' );

query(<<~'SQL');
    BEGIN;
    UPDATE small SET n = 1 WHERE k = 1;
    SELECT FROM small WHERE k = 2 FOR SHARE;
    INSERT INTO small VALUES (3, 1);
    UPDATE small SET k = 6 WHERE k = 5;
    SAVEPOINT s;
    UPDATE small SET k = 7 WHERE k = 6;
    DELETE FROM small WHERE k = 4;
    ROLLBACK TO s;
    PREPARE TRANSACTION 'small';
    SQL

for my $when ( 'prepared', 'after a crash' ) {
    is( query('SELECT sum(n) FROM t UNION ALL SELECT sum(n) FROM small'), "0\n0", "$when: readers see no change" );
    is_locked( "DELETE FROM t WHERE k = $_",      "$when: row $_ of the large one is locked" ) for 1, $rows;
    is_locked( 'INSERT INTO small VALUES (1, 9)', "$when: an updated row is locked" );
    is_locked( "DELETE FROM small WHERE k = $_",  "$when: row $_ is locked against a delete" ) for 2, 3;
    is( query(<<~'SQL'), '2', "$when: shares, puts and other rows pass" );
        SELECT k FROM small WHERE k = 2 FOR SHARE;
        INSERT INTO small VALUES (3, 0);
        UPDATE small SET n = 0 WHERE k = 4;
        SQL
    query("SELECT widecol.compact('small', major => true)");
    next if $when ne 'prepared';
    $node->stop('immediate');
    $node->start;
}

my $waiter = IPC::Run::start( [ 'psql', '-Xq', '-d', $node->connstr('postgres'), '-c', 'UPDATE small SET n = n + 1' ] );
ok( $node->poll_query_until( 'postgres', 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted' ), 'a writer waits' );
query("COMMIT PREPARED 'large'; COMMIT PREPARED 'small'; UPDATE t SET n = n + 1 WHERE k = 1");
ok( $waiter->finish, 'until the commit' );
is( query('SELECT sum(n) - 1, count(note) FROM t'), "$rows|$rows", 'the large one commits' );
is( query('SELECT * FROM small ORDER BY k'),
    "1|2\n2|1\n3|1\n4|1\n6|1", 'the small one lies beneath the later put, and its moved row was followed' );

my $statements = $rows / 10;
( $peak_kb, my $sum ) = split /\n/, query(<<~"SQL");
    DO \$\$BEGIN FOR i IN 1..$statements LOOP UPDATE t SET n = 0 WHERE k = i; END LOOP; END\$\$;
    SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\\s*(\\d+)');
    SELECT sum(n) FROM t;
    SQL
is( $sum, $rows - $statements, 'one transaction of many statements' );
cmp_ok( $peak_kb, '<', 256_000, 'has bounded memory too' );

done_testing();
