# Back-pressure, each kind of row in widecol.health, and the queries for postgres_exporter.

use strict;
use warnings;

use HTTP::Tiny;
use IPC::Run;
use Test::More;
use Time::HiRes   qw(usleep);
use WidecolTest   qw(start_node);
use WidecolUpkeep qw(session eventually statistic twin_tables put_both intact);

my $node = start_node( 'health', conf => 'max_worker_processes = 0', allows_streaming => 1 );
my $db   = session($node);

sub reports {
    my ( $table, $problem, $advice ) = @_;
    return like(
        $db->query_safe(
            "SELECT advice FROM widecol.health WHERE table_name = '$table'::regclass AND problem = '$problem'"),
        $advice,
        "health reports: $problem"
    );
}

sub is_healthy {
    my ( $table, $name ) = @_;
    return is( $db->query_safe("SELECT * FROM widecol.health_of('$table') WHERE problem <> 'no worker'"), q{}, $name );
}

for my $level ( 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE' ) {
    my $table = lc $level =~ tr/ /_/r;
    $db->query_safe( twin_tables( $table, q{memstore_flushsize '16kB', max_filesize '32kB', blocksize '2kB'} ) );
    $db->query_safe( "BEGIN ISOLATION LEVEL $level;" . put_both( $table, "$_, 3000, 30" ) . 'COMMIT' ) for 1 .. 30;
    my $kept_up =
      statistic( $table, 'backlog_bytes < 16384 AND compactions > 0 AND splits > 0 AND overlapping_files < 5' );
    is( $db->query_safe( "SELECT $kept_up, " . intact($table) ),
        't|t', "with no worker, writers do the work in $level" );
}
reports( 'serializable', 'no worker', qr/max_worker_processes/ );

# An open transaction that has flushed or compacted keeps everyone else from doing so.
$db->query_safe( twin_tables( 't', q{memstore_flushsize '16kB'} ) . put_both( 't', '1, 10' ) );
is_healthy( 't', 'a new table is healthy' );
my ( $holder, $writer ) = ( session($node), session($node) );
my $writer_pid = $writer->query_safe('SELECT pg_backend_pid()');
my $names      = $node->pg_version >= 17;

sub writer_waits_until_commit {
    my ($event) = @_;
    $event = 'Extension' if !$names;
    $writer->query_until( qr/sent/, "\\echo sent\n" . put_both( 't', '1, 10' ) );
    eventually( $db, "wait_event = '$event' FROM pg_stat_activity WHERE pid = $writer_pid", 'a writer waits' );
    is( $db->query_safe( 'SELECT ' . statistic( 't', 'blocked_writers' ) . ', ' . intact('t') ),
        '1|t', 'it is counted, and readers go on' );
    $holder->query_safe('COMMIT');
    return is( $writer->query_safe( 'SELECT ' . statistic( 't', 'blocked_writers' ) ), 0, 'it goes on when it can' );
}

$holder->query_safe(q{SET widecol.maintenance = off; BEGIN; SELECT widecol.flush('t')});
$db->query_safe('SET widecol.blocking_wait_time = 20');
$db->query_safe( put_both( 't', '1, 100' ) ) for 1 .. 20;
is( $db->query_safe( 'SELECT ' . statistic( 't', 'blocked_writes > 0 AND blocked_time >= 20 * blocked_writes' ) ),
    't', 'past blocking_wait_time, a write goes ahead' );
reports( 't', 'backlog',         qr/widecol\.flush\('public\.t'\)/ );
reports( 't', 'blocked writers', qr/memstore_flushsize/ );
$writer->query_safe( 'BEGIN; SET LOCAL widecol.blocking_wait_time = 100000000;' . put_both( 't', '1, 10' ) );
$writer->query_until( qr/sent/, "\\echo sent\nCOMMIT;\n" );
$db->query_until( qr/sent/, "\\echo sent\nDO 'BEGIN LOCK t_hlog; EXCEPTION WHEN query_canceled THEN END';\n" );
is( $writer->query_safe('SELECT 1'), 1, 'and so does one that a command is waiting for' );
$writer->query_safe(q{SELECT pg_cancel_backend(pid) FROM pg_locks WHERE relation = 't_hlog'::regclass AND NOT granted});
$db->query_safe('SELECT');
writer_waits_until_commit('WidecolFlush');
eventually( $db, statistic( 't', 'backlog_bytes < 16384' ), 'and has cleared the backlog' );

$db->query_safe('SET widecol.maintenance = off');
$holder->query_safe(q{SELECT widecol.compact('t', true); BEGIN; SELECT widecol.compact('t')});
$db->query_safe( put_both( 't', '1, 10' ) . q{SELECT widecol.flush('t')} ) for 1 .. 16;
reports( 't', 'too many files', qr/widecol\.compact\('public\.t'\).*maintenance on/ );
writer_waits_until_commit('WidecolCompaction');
is( $db->query_safe( 'SELECT ' . statistic( 't', 'overlapping_files < 16' ) ), 't', 'and has merged files' );

# A job that waits for a lock shows its progress.
$holder->query_safe('BEGIN; LOCK t_files IN SHARE MODE');
$writer->query_until( qr/sent/, "\\echo sent\nSELECT widecol.flush('t');\n" );
eventually(
    $db,
    "EXISTS (SELECT FROM widecol.stat_progress WHERE table_name = 't'::regclass AND pid = $writer_pid "
      . q{AND job = 'flush' AND NOT background AND rows_total = 10)},
    'stat_progress shows a running job'
);
$holder->query_safe('COMMIT');
$writer->query_safe('SELECT');
is( $db->query_safe('TABLE widecol.stat_progress'), q{}, 'and not a finished one' );

$writer->query_safe( twin_tables( 'failing', q{memstore_flushsize '16kB'} ) . 'SET widecol.debug_fail_step = 1' );
$writer->query_safe( put_both( 'failing', '1, 100' ) ) for 1 .. 5;
is( $db->query_safe( 'SELECT ' . intact('failing') ), 't', 'no write fails because its flush does' );
reports( 'failing', 'failed work', qr/tried again/ );
$db->query_safe(q{SELECT widecol.flush('failing')});
is_healthy( 'failing', 'a flush that succeeds ends that' );

$db->query_safe( twin_tables( 'hot', q{splits '1000, 2000, 3000'} ) . put_both( 'hot', '0, 3999' ) );
is_healthy( 'hot', 'even traffic makes no region hot' );
$db->query_safe( put_both( 'hot', '3000, 9999' ) );
reports( 'hot', 'hot region', qr/salt_buckets/ );
$db->query_safe(q{SELECT widecol.flush('hot'); ALTER FOREIGN TABLE hot OPTIONS (max_filesize '64kB')});
reports( 'hot', 'oversized region', qr/split_region/ );

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup( $node, 'base', has_streaming => 1 );
$standby->start;
my $sizes = <<'SQL';
SELECT table_name, region, rows, bytes FROM widecol.regions;
SELECT table_name, store_files, store_bytes FROM widecol.stat_tables;
SELECT table_name FROM widecol.health WHERE problem = 'oversized region';
SQL
is( $standby->safe_psql( 'postgres', $sizes ), $node->safe_psql( 'postgres', $sizes ), 'the views work on a standby' );
$standby->stop('immediate');

$db->query_safe(<<'SQL');
CREATE FOREIGN TABLE bloated (rowkey integer, v text) SERVER widecol
    OPTIONS (compression 'none', memstore_flushsize '64kB');
BEGIN;
INSERT INTO bloated SELECT k, repeat(md5(k::text), 10000) FROM generate_series(1, 60) k;
ROLLBACK;
SQL
reports( 'bloated', 'bloat', qr/VACUUM FULL/ );
$db->query_safe('VACUUM FULL bloated_chunks, bloated_hlog');
is_healthy( 'bloated', 'the advice helps' );

# A table that cannot be read takes no other out of the views.
$db->query_safe(q{UPDATE failing_files SET data = 'x'});
reports( 'failing', 'damage', qr/verify/ );
$db->query_safe('SET session_replication_role = replica; ALTER TABLE bloated_files DROP CONSTRAINT bloated_files_pkey');
reports( 'bloated', 'no store', qr/restore/ );

$db->query_safe('CREATE ROLE exporter LOGIN IN ROLE pg_monitor');
my $address  = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
my $exporter = do {
    local $ENV{DATA_SOURCE_NAME} = $node->connstr . ' dbname=postgres user=exporter sslmode=disable';
    IPC::Run::start(
        [
            'prometheus-postgres-exporter', "--web.listen-address=$address",
            '--extend.query-path=monitoring/postgres_exporter.yaml'
        ]
    );
};
my $http = HTTP::Tiny->new( no_proxy => '127.0.0.1' );
my $page;
for ( 1 .. 1000 ) {
    last if ( $page = $http->get("http://$address/metrics") )->{success};
    usleep 20_000;
}
$exporter->kill_kill;
like( $page->{content}, qr/^pg_exporter_last_scrape_error 0$/m, 'postgres_exporter runs the queries' );
like( $page->{content}, qr/^widecol_table_regions\{[^}]*table_name="public.hot"\} 4$/m,                 'a gauge' );
like( $page->{content}, qr/^widecol_table_writes_total\{[^}]*table_name="public.hot"\} 11000$/m,        'a counter' );
like( $page->{content}, qr/^widecol_health_problems\{[^}]*problem="hot region"[^}]*"public.hot"\} 1$/m, 'a problem' );

$_->quit for $db, $holder, $writer;
done_testing();
