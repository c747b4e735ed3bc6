# The background workers flush, compact, split, expire and vacuum with nobody tending them.

use strict;
use warnings;

use Test::More;
use WidecolTest   qw(start_node);
use WidecolUpkeep qw(session eventually statistic set_settings twin_tables put_both intact);

my $node = start_node( 'workers', conf => "autovacuum = off\nlog_timezone = UTC" );
my $db   = session($node);
my $none = q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type IN ('widecol flusher', 'widecol compactor'))};

# An old snapshot and an open cursor watch all of it.
$db->query_safe( twin_tables( 't', q{memstore_flushsize '16kB', max_filesize '64kB', blocksize '2kB'} ) );
$db->query_safe( put_both( 't', '1, 100' ) );
my $old = session($node);
$old->query_safe(
    'BEGIN ISOLATION LEVEL REPEATABLE READ; DECLARE c CURSOR FOR SELECT * FROM t ORDER BY k; MOVE 10 IN c');
my $rest = $old->query_safe('SELECT * FROM t_plain ORDER BY k OFFSET 10');
is( $db->query_safe( 'SELECT ' . statistic( 't', 'flushes' ) ), 0, 'no flush below memstore_flushsize' );

$db->query_safe( put_both( 't', "$_, 8000, 40" ) ) for 1 .. 40;
eventually( $db, statistic( 't', 'flushes > 0 AND backlog_bytes < 16384' ),    'workers flush' );
eventually( $db, statistic( 't', 'compactions > 0 AND compaction_queue = 0' ), 'workers compact' );
eventually(
    $db,
    q{(SELECT count(*) > 2 AND max(bytes) <= 65536 FROM widecol.regions WHERE table_name = 't'::regclass)},
    'workers split regions at max_filesize'
);
is( $db->query_safe( 'SELECT ' . intact('t') ), 't', 'the rows are right' );
$db->query_safe(
    q{SELECT widecol.merge_regions('t', 1, 2), widecol.compact('t', true); VACUUM t_hlog, t_files, t_chunks});
is( $old->query_safe('FETCH ALL FROM c'),        $rest, 'an open cursor keeps its rows' );
is( $old->query_safe( 'SELECT ' . intact('t') ), 't',   'an old snapshot keeps its rows' );
$old->query_safe('COMMIT');

# A large table's major compaction is left to the workers, so the caller's transaction holds up no writer.
$db->query_safe('DELETE FROM t WHERE k % 100 = 0; DELETE FROM t_plain WHERE k % 100 = 0');
$old->query_safe(q{BEGIN; SELECT widecol.compact('t', true)});
is(
    $old->query_safe(
        q{SELECT sum(rows) = (SELECT count(*) FROM t_plain) AND min(written) > now() FROM widecol.store_files_of('t')}),
    't',
    'compact returns when the workers have rewritten every file'
);
my $blocked = $db->query_safe( 'SELECT ' . statistic( 't', 'blocked_time' ) );
$db->query_safe('SET widecol.blocking_wait_time = 5000');
$db->query_safe( put_both( 't', "$_, 8000, 40" ) ) for 1 .. 10;
is( $db->query_safe( 'SELECT ' . statistic( 't', "blocked_time < $blocked + 5000" ) ), 't', 'and stalls no writer' );
$old->query_safe('COMMIT');

# A command that waits for the caller shuts the workers out, so the caller must not wait for them.
$old->query_safe('BEGIN; SELECT FROM t LIMIT 1; SET LOCAL statement_timeout = 25000');
$db->query_until( qr/sent/, "\\echo sent\nVACUUM FULL t_hlog;\n" );
eventually(
    $old,
    q{EXISTS (SELECT FROM pg_locks WHERE relation = 't_hlog'::regclass AND NOT granted)},
    'VACUUM FULL waits'
);
is( $old->query_safe( q{SELECT widecol.compact('t', true); COMMIT; SELECT } . intact('t') ) =~ s/\s//gr,
    't', 'and compact does the work itself' );

# Space: 40 times the table is written over it.
$db->query_safe( twin_tables( 'churn', q{memstore_flushsize '128kB'} ) );
my @sizes;
for my $half ( 1, 2 ) {
    for my $round ( 1 .. 20 ) {
        $db->query_safe( put_both( 'churn', "$_, 3000, 2" ) ) for 1, 2;
        $db->query_safe( join q{}, map { "DELETE FROM $_ WHERE k % 20 = $round;" } qw(churn churn_plain) );
    }
    push @sizes, $db->query_safe( 'SELECT ' . statistic( 'churn', 'disk_bytes' ) );
}
note "bytes on disk: @sizes";
cmp_ok( $sizes[1], '<', 3_000_000, 'under overwrites and deletes, the size on disk stays bounded' );
is( $db->query_safe( 'SELECT ' . intact('churn') ), 't', 'with the right rows' );
$db->query_safe(q{DELETE FROM churn; SELECT widecol.flush('churn')});
eventually( $db, statistic( 'churn', 'store_bytes < 20000' ), 'deleted rows go without a major compaction' );

$db->query_safe(
    twin_tables('shrinking') . put_both( 'shrinking', '1, 40000' ) . q{SELECT widecol.flush('shrinking')} );
$db->query_safe(q{SELECT widecol.compact('shrinking', true)});

# This session remembers where the chunks were before they moved.
$old->query_safe('SET widecol.block_cache_size = 0; SELECT max(v) FROM shrinking');

$db->query_safe( twin_tables('scanned') . put_both( 'scanned', '1, 10000' ) . q{SELECT widecol.flush('scanned')} );
$db->query_safe( put_both( 'scanned', '1, 10000, 10' ) );
$db->query_safe( 'SELECT max(v) FROM scanned;' x 25 );
eventually(
    $db,
    statistic( 'scanned', 'flushes = 2 AND compactions = 1 AND store_files = 1' ),
    'rows that scans merge again and again are rewritten'
);
eventually(
    $db,
    statistic( 'shrinking', 'disk_bytes < 1.4 * store_bytes' ),
    'an idle table gives back the space that its compaction took'
);
is( $old->query_safe( 'SELECT ' . intact('shrinking') ), 't', 'and keeps its rows' );

# Work by the clock. Nothing is written to these tables after the restart.
$db->query_safe(<<'SQL');
SET widecol.maintenance = off;
CREATE FOREIGN TABLE aging (rowkey integer, v text, ts timestamptz) SERVER widecol
    OPTIONS (timestamp_column 'ts', ttl '1 day');
INSERT INTO aging SELECT k, 'old', now() - interval '2 hours' FROM generate_series(1, 100) k;
SELECT widecol.flush('aging');
INSERT INTO aging SELECT k, 'new', now() FROM generate_series(101, 200) k;
ALTER FOREIGN TABLE aging OPTIONS (SET ttl '1 hour');
UPDATE aging_chunks SET data = 'unreadable';

CREATE FOREIGN TABLE idle (rowkey integer, v text) SERVER widecol;
INSERT INTO idle SELECT k, 'v' FROM generate_series(1, 1000) k;
SELECT widecol.flush('idle');
DELETE FROM idle WHERE rowkey = 500;
SELECT widecol.flush('idle');
SQL
my $hour = $db->query_safe(q{SELECT extract(hour FROM now() AT TIME ZONE 'UTC')});
my ( $peak, $offpeak ) = map { sprintf '%d-%d', ( $hour + $_->[0] ) % 24, ( $hour + $_->[1] ) % 24 } [ 2, 23 ],
  [ 23, 2 ];
$node->append_conf( 'postgresql.conf',
    "widecol.maintenance_interval = 1\nwidecol.major_compaction_interval = 1\nwidecol.offpeak_hours = '$peak'" );

# Both launchers take a slot, so the one worker has to do all kinds of jobs.
$node->append_conf( 'postgresql.conf', 'max_worker_processes = 3' );
$_->quit for $db, $old;
$node->restart;
$db = session($node);
$db->query_safe('SELECT * FROM t WHERE k = 1');
eventually(
    $db,
    statistic( 'aging', 'expired_files = 1 AND flushes = 1 AND store_files = 1' ),
    'on a table that nobody uses, an expired file is dropped unread, and old writes are flushed'
);
is( $db->query_safe('SELECT count(*), min(v) FROM aging'), '100|new', 'its live rows stay' );
eventually(
    $db,
    q{(SELECT max(written) < now() - interval '2.5 s' FROM widecol.store_files_of('idle'))},
    'a major compaction falls due'
);
is( $db->query_safe( 'SELECT ' . statistic( 'idle', 'store_files' ) ), 2, 'but waits for the off-peak hours' );
set_settings( $db, offpeak_hours => $offpeak );
eventually( $db, statistic( 'idle', 'major_compactions = 1 AND store_files = 1' ), 'and runs in them' );
set_settings( $db, maintenance_interval => '1h' );
$db->quit;
$node->append_conf( 'postgresql.conf', 'max_worker_processes = 8' );
$node->restart;
$db = session($node);

# A worker that is waiting for its chance holds up no DDL and no DROP DATABASE.
$db->query_safe('CREATE DATABASE doomed');
WidecolTest::create_extension( $node, 'doomed' );
$node->safe_psql( 'doomed',
        "ALTER DATABASE doomed SET widecol.debug_fail_step = 1;"
      . twin_tables( 't', q{memstore_flushsize '4kB'} )
      . put_both( 't', '1, 50' )
      . put_both( 't', '1, 50' ) );
eventually(
    $db,
    q{EXISTS (SELECT FROM pg_stat_activity WHERE datname = 'doomed' AND backend_type = 'widecol flusher')},
    'a worker shows in pg_stat_activity'
);
is( $node->psql( 'postgres', 'DROP DATABASE doomed' ), 0, 'and leaves for DROP DATABASE' );

# Nor does one whose vacuum crawls. It vacuums whatever role the database gives its sessions.
$db->query_safe(<<'SQL');
CREATE DATABASE doomed;
CREATE ROLE plain;
ALTER DATABASE doomed SET role = plain;
ALTER DATABASE doomed SET vacuum_cost_delay = 100;
ALTER DATABASE doomed SET vacuum_cost_limit = 1;
SQL
my $vacuum = q{(SELECT pid FROM pg_stat_progress_vacuum WHERE datname = 'doomed')};
my $churn = q{INSERT INTO t SELECT k, md5(k::text) FROM generate_series(1, 50000) k; SELECT widecol.compact('t', true)};
$node->safe_psql( 'doomed', <<~"SQL" );
    SET ROLE NONE; CREATE EXTENSION widecol_fdw; CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw;
    CREATE FOREIGN TABLE t (rowkey integer, v text) SERVER widecol; $churn
    SQL
eventually( $db, "$vacuum IS NOT NULL", 'a worker vacuums' );
is( $node->psql( 'doomed', 'SET ROLE NONE; SET deadlock_timeout = 1; SET lock_timeout = 10000; TRUNCATE t' ),
    0, 'and gives way to TRUNCATE' );
$node->safe_psql( 'doomed', "SET ROLE NONE; $churn" );
eventually( $db, "$vacuum IS NOT NULL", 'it vacuums again' );
is( $node->psql( 'postgres', 'DROP DATABASE doomed' ), 0, 'and ends for DROP DATABASE' );
eventually( $db, $none, 'idle workers exit' );

$db->quit;
done_testing();
