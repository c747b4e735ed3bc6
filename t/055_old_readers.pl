# Repacks and expiry keep the rows of old snapshots and cursors, on a standby too, and survive failures and a crash.

use strict;
use warnings;

use Test::More;
use WidecolTest   qw(start_node);
use WidecolUpkeep qw(session eventually statistic twin_tables put_both intact);

my $node = start_node( 'primary', allows_streaming => 1, conf => <<'CONF' );
autovacuum = off
hot_standby_feedback = on
wal_receiver_status_interval = 1
widecol.maintenance = off
widecol.maintenance_interval = 1
CONF
my $db = session($node);
$db->set_query_timer_restart;
$db->query_safe( twin_tables('t') . put_both( 't', '1, 60000' ) . <<'SQL' );
SELECT widecol.flush('t');
SELECT widecol.compact('t', true);
VACUUM t_chunks;
CREATE FOREIGN TABLE aging (rowkey integer, v text, ts timestamptz) SERVER widecol
    OPTIONS (timestamp_column 'ts', ttl '1 hour');
SQL
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup( $node, 'base', has_streaming => 1 );
$standby->start;

# A cursor judges expiry by the time of its DECLARE.
$db->query_safe(<<'SQL');
INSERT INTO aging SELECT k, md5(k::text), now() - interval '59:55' MINUTE TO SECOND FROM generate_series(1, 5000) k;
SELECT widecol.flush('aging');
SQL
$node->wait_for_catchup($standby);
my %readers = ( primary => session($node), standby => session($standby) );
$_->query_safe(<<'SQL') for values %readers;
SET widecol.block_cache_size = 0;
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE expiring CURSOR FOR SELECT v FROM aging ORDER BY rowkey; MOVE 10 IN expiring;
DECLARE moving CURSOR FOR SELECT * FROM t ORDER BY k; MOVE 10 IN moving;
SELECT max(v) FROM t;
SQL
my $last_page = q{(SELECT max((ctid::text::point)[0]) FROM t_chunks)};
my $before    = $db->query_safe("SELECT $last_page");

$db->query_safe(<<'SQL');
ALTER SYSTEM SET widecol.debug_fail_step = 50;
ALTER SYSTEM SET widecol.maintenance = on;
SELECT pg_reload_conf();
SET widecol.maintenance = on;
SELECT widecol.compact('t');
SQL
$node->wait_for_log(qr/table "t": maintenance failed at step 50/);
is( $db->query_safe( "SELECT $last_page, " . intact('t') ), "$before|t", 'a repack that fails moves nothing' );
$db->query_safe('ALTER SYSTEM RESET widecol.debug_fail_step; SELECT pg_reload_conf()');
eventually( $db, "$last_page < $before * 0.7",              'the next one moves the chunks' );
eventually( $db, statistic( 'aging', 'expired_files = 1' ), 'an expired file is dropped' );
$db->query_safe('VACUUM t_chunks, aging_chunks, aging_files, aging_hlog');
$node->wait_for_catchup($standby);

my $moved   = $db->query_safe('SELECT * FROM t_plain ORDER BY k OFFSET 10');
my $expired = $db->query_safe('SELECT md5(k::text) FROM generate_series(11, 5000) k');
for my $name ( sort keys %readers ) {
    my $reader = $readers{$name};
    ok( $reader->query_safe('FETCH ALL FROM moving') eq $moved,     "a cursor on the $name keeps rows that move" );
    ok( $reader->query_safe('FETCH ALL FROM expiring') eq $expired, 'and rows that expire' );
    is( $reader->query_safe( 'SELECT ' . intact('t') . '; COMMIT' ), 't', 'its snapshot is whole' );
}

my $whole = 'SELECT ' . intact('t') . q{, count(*), (SELECT count(*) FROM widecol.verify('aging')) FROM aging};
eventually( $db, statistic( 't', 'disk_bytes < 1.4 * store_bytes' ), 'the space then comes back' );
$node->wait_for_catchup($standby);
is( $readers{$_}->query_safe($whole), 't|0|0', "a session on the $_ finds the chunks again" ) for sort keys %readers;

# An open writer keeps deletes from being dropped. A rewrite in every interval would only fill the disk.
$db->query_safe( twin_tables('stuck') . put_both( 'stuck', '1, 2000' ) . q{SELECT widecol.flush('stuck')} );
$readers{primary}->query_safe('BEGIN; INSERT INTO stuck VALUES (0)');
$db->query_safe(q{DELETE FROM stuck WHERE k % 2 = 1; SELECT widecol.compact('stuck', true)});
$db->query_safe('SELECT pg_sleep(20)');
cmp_ok( $db->query_safe( 'SELECT ' . statistic( 'stuck', 'compactions' ) ), '<=', 6, 'futile rewrites become rare' );
$readers{primary}->query_safe('COMMIT');
eventually( $db, q{(SELECT sum(dead_rows) = 0 FROM widecol.store_files_of('stuck'))}, 'but one comes that works' );

$_->quit for $db, values %readers;
$node->stop('immediate');
$node->start;
is( $node->safe_psql( 'postgres', $whole ), 't|0|0', 'crash recovery replays it all' );

# With nobody using a table, only a launcher that outlives a crash can start the workers.
$node->append_conf( 'postgresql.conf', "shared_preload_libraries = widecol_fdw\nrestart_after_crash = on" );
$node->restart;
my $launcher = q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'widecol launcher'};
$node->poll_query_until( 'postgres', "SELECT EXISTS ($launcher)" );
my $offset = -s $node->logfile;
kill 'KILL', $node->safe_psql( 'postgres', $launcher );
$node->wait_for_log( qr/ready to accept connections/, $offset );
ok( $node->poll_query_until( 'postgres', "SELECT EXISTS ($launcher)" ), 'a preloaded launcher is back after a crash' );

done_testing();
