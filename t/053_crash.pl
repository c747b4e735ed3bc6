# Kills the server, a backend or a worker at random moments, under writes and maintenance, with fsync on.

use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes   qw(usleep);
use WidecolTest   qw(start_node);
use WidecolUpkeep qw(twin_tables put_both intact);

my $rounds = $ENV{WIDECOL_CRASH_ROUNDS} || ( $ENV{WIDECOL_LONG_TESTS} ? 200 : 3 );
my $seed   = $ENV{WIDECOL_SEED}         || 1;
srand $seed;

my $node = start_node( 'crash', conf => <<'CONF' );
fsync = on
recovery_init_sync_method = syncfs
restart_after_crash = on
widecol.write_buffer = 64kB
CONF
my $tiny = q{memstore_flushsize '16kB', max_filesize '64kB', blocksize '2kB'};
$node->safe_psql( 'postgres', twin_tables( 't', $tiny ) . put_both( 't', '0, 8000' ) . <<"SQL" );
CREATE FOREIGN TABLE receipts (rowkey integer, committed boolean) SERVER widecol OPTIONS ($tiny);
SQL

# Each client has keys of its own, and changes both tables in one transaction.
my $start   = "\\set k 2 * random(0, 3000) + :client_id\n";
my %scripts = (
    'put@8'    => $start . put_both( 't', ':k, :k + 40, 2' ),
    'load@1'   => $start . put_both( 't', ':k, :k + 4000, 2' ),
    'delete@2' => $start . <<~'SQL',
        BEGIN;
        DELETE FROM t WHERE k BETWEEN :k AND :k + 90 AND k % 2 = :client_id;
        DELETE FROM t_plain WHERE k BETWEEN :k AND :k + 90 AND k % 2 = :client_id;
        SAVEPOINT s;
        UPDATE t SET v = 'undone' WHERE k = :k + 100;
        ROLLBACK TO s;
        COMMIT;
        SQL
    'maintain@1' => <<~'SQL',
        SELECT widecol.compact('t', random() < 0.5);
        DO $$ BEGIN PERFORM widecol.merge_regions('t', 1, 2); EXCEPTION WHEN invalid_parameter_value THEN END $$;
        SQL
);
my $directory = PostgreSQL::Test::Utils::tempdir();
append_to_file( "$directory/" . s/@.*//r, $scripts{$_} ) for keys %scripts;

# psql prints each receipt's number once its commit is acknowledged.
sub receipts_script {
    my ($first) = @_;
    unlink "$directory/receipts";
    append_to_file(
        "$directory/receipts",
        join q{},
        map {
                "INSERT INTO receipts VALUES ($_, true);\n\\echo $_\n"
              . "BEGIN; INSERT INTO receipts VALUES ($_, false); ROLLBACK;\n"
        } $first .. $first + 9999
    );
    return "$directory/receipts";
}

sub kill_process {
    my ($type) = @_;
    my $victim = "SELECT pid FROM pg_stat_activity WHERE $type ORDER BY random() LIMIT 1";
    my $offset = -s $node->logfile;
    until ( $node->log_contains( qr/terminated by signal 9/, $offset ) ) {
        my ( undef, $pid ) = $node->psql( 'postgres', $victim );
        kill 'KILL', $pid if $pid;
        usleep 20_000;
    }
    return $node->wait_for_log( qr/ready to accept connections/, $offset );
}

# A new server refuses to start until the old one's processes have gone.
sub kill_server {
    $node->kill9;
    until ( $node->start( fail_ok => 1 ) ) {
        $node->stop( 'immediate', fail_ok => 1 );
        usleep 100_000;
    }
    return;
}

my @crashes = (
    [ 'a worker',   sub { kill_process(q{backend_type IN ('widecol flusher', 'widecol compactor')}) } ],
    [ 'a backend',  sub { kill_process(q{application_name = 'writer'}) } ],
    [ 'the server', \&kill_server ],
);

my $stored = 0;
for my $round ( 1 .. $rounds ) {
    my ( $victim, $crash ) = @{ $crashes[ $round % @crashes ] };
    my $connection = $node->connstr('postgres') . ' application_name=writer';
    my ( $printed, $errors ) = ( q{}, q{} );
    my @files   = map { "--file=$directory/$_" } sort keys %scripts;
    my $writers = IPC::Run::start(
        [ qw(pgbench --no-vacuum --client=2 --time=600), '--random-seed=' . int rand 1e9, @files, $connection ], '&>',
        \$errors,                                                                                                '&',
        [ qw(psql -Xq -v ON_ERROR_STOP=1 -f), receipts_script( $stored + 1 ), $connection ],                     '>',
        \$printed,                                                                                               '2>',
        \$errors
    );
    $writers->pump until $printed =~ /\n/;
    usleep 100_000 + rand 400_000;
    $crash->();
    $writers->finish;

    my ($acknowledged) = $printed =~ /(\d+)\n\z/;
    ( $stored, my $verdict ) = split /\|/, $node->safe_psql( 'postgres', <<~"SQL" . intact('t') . ' FROM receipts' );
        SELECT count(*), count(*) = max(rowkey) AND count(*) - $acknowledged IN (0, 1) AND bool_and(committed)
            AND NOT EXISTS (SELECT FROM widecol.verify('receipts')) AND
        SQL
    is( $verdict, 't', "round $round, seed $seed: killing $victim loses no commit and shows nothing else" );
    unlike( $errors, qr/ERROR/, 'no write fails before that' );
}
ok( !$node->log_contains(qr/terminated by signal (?!9)|could not \w+( or split)? widecol table/),
    'nothing else has crashed or failed' );

done_testing();
