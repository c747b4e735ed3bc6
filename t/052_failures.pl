# A job that fails at any step, is cancelled, or runs out of disk or shared memory loses nothing.

use strict;
use warnings;

use Test::More;
use WidecolTest   qw(start_node sql_fails);
use WidecolUpkeep qw(session eventually statistic twin_tables put_both intact);

# Small WAL segments stay below the limit on file size that stands in for a full disk.
my $node = start_node( 'failures', conf => 'widecol.maintenance = off', extra => [qw(--no-locale --wal-segsize=1)] );
my $db   = session($node);

# Returns the SQL's error message, if it has one.
sub error_of {
    my ( $session, $sql ) = @_;
    $session->query($sql);
    my $message = $session->{stderr};
    $session->{stderr} = q{};
    return $message;
}

$db->query_safe( twin_tables( 't', q{splits '300', blocksize '1kB'} ) );
my $files = q{(SELECT string_agg(region || ':' || file, ',') FROM widecol.store_files_of('t'))};
for my $job (
    q{flush('t')}, q{compact('t')},
    q{compact('t', true)},
    q{split_region('t', '100')},
    q{merge_regions('t', 1, 2)}
  )
{
    $db->query_safe( put_both( 't', '1, 600, 2' ) . q{SELECT widecol.flush('t')} );
    $db->query_safe(
        put_both( 't', '1, 600, 3' ) . 'DELETE FROM t WHERE k % 7 = 0; DELETE FROM t_plain WHERE k % 7 = 0' );
    my $before = $db->query_safe("SELECT true, $files");
    my ( $step, @harmed ) = (1);
    while ( error_of( $db, "SET widecol.debug_fail_step = $step; SELECT widecol.$job" ) =~ /failed at step $step/ ) {
        push @harmed, $step if $db->query_safe( 'SELECT ' . intact('t') . ", $files" ) ne $before;
        $step++;
    }
    cmp_ok( $step, '>', 2, "$job fails at each of " . ( $step - 1 ) . ' steps' );
    is( "@harmed", q{}, 'and leaves the table as it was' );
    is( $db->query_safe( 'RESET widecol.debug_fail_step; SELECT ' . intact('t') ), 't', 'and then succeeds' );
}
is( $db->query_safe( 'SELECT ' . statistic( 't', 'least(failed_flushes, failed_compactions, failed_splits) > 2' ) ),
    't', 'the failures are counted' );

$db->query_safe( twin_tables('big') );
$db->query_safe( put_both( 'big', "$_, 60000, 3" ) ) for 1 .. 3;
for my $job ( q{flush('big')}, q{compact('big', true)}, q{split_region('big', '30000')} ) {
    sql_fails( $node, "SET statement_timeout = 3; SELECT widecol.$job", qr/57014/, "a timeout ends $job" );
    $db->query_safe(q{SELECT widecol.flush('big')});
}
is( $db->query_safe( 'SELECT ' . intact('big') . ', count(*) FROM widecol.stat_progress' ), 't|0',
    'and loses nothing' );

# The kernel refuses to let this backend's files, and its shared memory, grow past 1 MB.
sub cramped_session {
    my $session = session($node);
    my $pid     = $session->query_safe('SELECT pg_backend_pid()');
    system( 'prlimit', "--pid=$pid", '--fsize=1048576' ) == 0 or die "prlimit failed: $?\n";
    return $session;
}

my $cramped = cramped_session();
like(
    error_of( $cramped, q{SELECT widecol.compact('big', true)} ),
    qr/could not extend file/,
    'a full disk ends a job'
);
like( error_of( $cramped, put_both( 'big', '1, 60000' ) ), qr/ERROR:  could not /, 'and a write' );
is( $db->query_safe( q{SELECT widecol.compact('big', true), } . intact('big') ), '|t', 'and loses nothing' );
$cramped->quit;

$db->query_safe( put_both( 'big', "$_, 90000, 10" ) ) for 1 .. 10;
my $digest = q{SELECT md5(string_agg(v, ',' ORDER BY k)) FROM };
my $right  = $db->query_safe("$digest big_plain");
$db->quit;
$node->append_conf( 'postgresql.conf', 'shared_preload_libraries = widecol_fdw' );
$node->restart;
$cramped = cramped_session();
my ($answer) = $cramped->query("$digest big");
ok( $answer eq $right || $cramped->{stderr} =~ /ERROR:  could not resize shared memory/,
    'without shared memory a read is right, or says why it fails' );
$db = session($node);
eventually(
    $db,
    q{EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'widecol launcher')},
    'a preloaded library starts the launcher unasked'
);
is( $db->query_safe( 'SELECT ' . intact('big') ), 't', 'and nothing is lost' );
$cramped->quit;

# A lock on the chunks keeps a worker inside its compaction until the DDL is waiting.
my ( $holder, $ddl ) = ( session($node), session($node) );
my $working = '(SELECT pid FROM widecol.stat_progress WHERE background)';
$db->query_safe( twin_tables('w') );
$db->query_safe( put_both( 'w', '1, 2000' ) . q{SELECT widecol.flush('w')} ) for 1 .. 3;
$holder->query_safe('BEGIN; LOCK w_chunks');
$db->query_safe(q{SET widecol.maintenance = on; SELECT widecol.flush('w')});
eventually( $db, "EXISTS (SELECT FROM pg_stat_activity WHERE pid = $working)", 'a worker shows its progress' );
eventually( $db, "pg_terminate_backend($working)",                             'and is terminated' );
eventually( $db, "$working IS NULL",                                           'which ends its job' );
$db->query_safe(q{SELECT widecol.flush('w')});
eventually( $db, "$working IS NOT NULL", 'the next commit starts another' );
$ddl->query_until( qr/sent/, "\\echo sent\nBEGIN; ALTER FOREIGN TABLE w ADD x integer;\n" );
eventually(
    $db,
    q{EXISTS (SELECT FROM pg_locks WHERE relation = 'w'::regclass AND mode = 'AccessExclusiveLock')},
    'DDL asks for the table'
);
$holder->query_safe('SELECT pg_sleep(0.15); COMMIT');
is( $ddl->query_safe( 'SELECT ' . statistic( 'w', 'compactions' ) . '; COMMIT' ), 0, 'it gives way to DDL' );
eventually( $db, statistic( 'w', 'compactions = 1' ) . ' AND ' . intact('w'), 'and finishes afterwards' );

$_->quit for $db, $holder, $ddl;
done_testing();
