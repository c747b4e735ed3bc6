# Many tables, regions and connections fit a 64 MB /dev/shm and a small lock table.

use strict;
use warnings;

use List::Util qw(max sum0);
use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest   qw(start_node);
use WidecolUpkeep qw(session eventually statistic twin_tables put_both intact);

my $tables = $ENV{WIDECOL_LONG_TESTS} ? 1000 : 50;

# With "mmap", all dynamic shared memory is in files that can be measured.
my $node = start_node( 'limits', conf => "max_connections = 110\ndynamic_shared_memory_type = mmap" );
my $db   = session($node);
$db->set_query_timer_restart;
my $shared = 0;

sub fits {
    my ($name) = @_;
    $shared = max( $shared, sum0 map { -s || 0 } glob $node->data_dir . '/pg_dynshmem/*' );
    my $own = $db->query_safe('SELECT sum(total_bytes) FROM pg_backend_memory_contexts');
    note "$name: $shared bytes shared, $own in the backend";
    return ok( $shared < 64 << 20 && $own < 128 << 20, "$name: memory stays bounded" );
}

for my $number ( 1 .. $tables ) {
    $db->query_safe(<<~"SQL");
        CREATE FOREIGN TABLE t$number (rowkey integer, v text) SERVER widecol OPTIONS (memstore_flushsize '64kB');
        INSERT INTO t$number SELECT k, md5(k::text) FROM generate_series(1, 200) k;
        SELECT * FROM t$number WHERE rowkey = 1;
        SELECT widecol.flush('t$number');
        INSERT INTO t$number SELECT k, md5(k::text) FROM generate_series(101, 300) k;
        SELECT * FROM t$number WHERE rowkey = 1;
        SQL
}
is(
    $db->query_safe(
        <<~'SQL'), "$tables|" . 300 * $tables . "\n0\n0", "the views cover $tables tables, and keep no locks" );
    BEGIN;
    SELECT count(*), sum(rows) FROM widecol.regions JOIN widecol.stat_tables USING (table_name);
    SELECT count(*) FROM widecol.health;
    SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND relation::regclass::text ~ '^t\d';
    COMMIT
    SQL
fits("$tables tables");

my $splits = join ',', map { 10 * $_ } 1 .. 999;
$db->query_safe( twin_tables( 'wide', "splits '$splits', memstore_flushsize '256kB'" ) );
$db->query_safe( put_both( 'wide', "$_, 9999, 3" ) . q{SELECT widecol.flush('wide')} ) for 0 .. 2;
eventually( $db, statistic( 'wide', 'regions = 1000 AND store_files = 1000' ), 'a thousand regions are compacted' );
is( $db->query_safe( 'SELECT ' . intact('wide') ), 't', 'and hold the right rows' );
fits('a thousand regions');

$db->query_safe( twin_tables( 'busy', q{memstore_flushsize '128kB'} ) );
$node->pgbench(
    '--no-vacuum --client=100 --transactions=5',
    0,
    [qr{processed: 500/500}],
    [qr/^$/],
    'a hundred connections read and write',
    {
            connections => "\\set k 100 * random(0, 100) + :client_id\n"
          . put_both( 'busy', ':k, :k + 2000, 100' )
          . 'SELECT v FROM busy WHERE k = :k \gset'
    }
);
eventually( $db, statistic( 'busy', 'flushes > 0' ) . ' AND ' . intact('busy'), 'with the right result' );
fits('a hundred connections');

$db->quit;
done_testing();
