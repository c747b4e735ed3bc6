# COPY into 600 columns takes bounded memory, and leaves nothing if its backend is killed halfway.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node);

my $node    = start_node( 'wide_load', conf => "shared_buffers = 2MB\nwidecol.write_buffer = 2MB" );
my $columns = join ', ', map { "c$_ integer" } 2 .. 600;
$node->safe_psql( 'postgres', "CREATE FOREIGN TABLE t (rowkey integer, $columns) SERVER widecol" );

# Keys out of order, so that the load has to sort them.
my $cells = join "\t", map { $_ * 1000 } 2 .. 600;

sub copy_command {
    my ( $first, $count ) = @_;
    my $path = $node->basedir . "/from_$first";
    append_to_file( $path, join q{}, map { $first + $_ * 7919 % $count . "\t$cells\n" } 1 .. $count );
    return "COPY t FROM '$path'";
}

# The backend's peak memory, in kB.
sub load {
    my @keys = @_;
    return $node->safe_psql( 'postgres',
        copy_command(@keys) . q{; SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')} );
}

my $small = load( 0,    2000 );
my $large = load( 2000, 10_000 );
cmp_ok( $large - $small, '<', 8 * 1024, 'another 18 MB of cells takes less than 8 MB more memory' );

my $summary = 'SELECT count(*), max(rowkey), sum(c600) FROM t';
my $before  = $node->safe_psql( 'postgres', $summary );
is( $before, '12000|11999|7200000000', 'the loads are there' );

# It stops at its last line.
my $stalling = copy_command( 11_000, 2000 ) . ' WHERE rowkey > 11000 OR pg_sleep(180) IS NULL';
my $psql     = IPC::Run::start( [ 'psql', '-X', '-c', $stalling, $node->connstr('postgres') ], '>&', \my $output );
my $sleeper  = q{FROM pg_stat_activity WHERE wait_event = 'PgSleep'};
$node->poll_query_until( 'postgres', "SELECT true $sleeper" ) or BAIL_OUT('the load did not get halfway');
kill 'KILL', $node->safe_psql( 'postgres', "SELECT pid $sleeper" );
$psql->finish;

# The test cluster shuts down when a backend dies.
$node->wait_for_log(qr/database system is shut down/);
$node->stop( 'immediate', fail_ok => 1 );
$node->start;
is( $node->safe_psql( 'postgres', $summary ), $before, 'a killed load leaves the table as it was' );

done_testing();
