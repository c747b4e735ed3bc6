package ShardTest;

# A coordinator and two shard servers, for the scale-out tests.

use strict;
use warnings;

use Exporter qw(import);
use IPC::Run ();
use Test::More;
use Time::HiRes qw(usleep);
use WidecolTest qw(start_node);

our @EXPORT_OK = qw(start_servers open_session send_sql ask close_session wait_until);

# Returns the coordinator, and the nodes that it knows as the servers s1 and s2.
sub start_servers {
    my %conf  = @_;
    my @nodes = map { start_node( $_, conf => $conf{$_} ) } qw(coordinator s1 s2);
    $nodes[0]->safe_psql( 'postgres', 'CREATE EXTENSION postgres_fdw' );
    for my $node ( @nodes[ 1, 2 ] ) {
        my ( $name, $host, $port ) = ( $node->name, $node->host, $node->port );
        $nodes[0]->safe_psql( 'postgres', <<~"SQL" );
            CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
            CREATE USER MAPPING FOR CURRENT_USER SERVER $name;
            SQL
    }
    return @nodes;
}

# A psql that stays open. Its output and its errors arrive as one text.
sub open_session {
    my ($node) = @_;
    my $session = { in => q{}, out => q{} };
    $session->{run} = IPC::Run::start( [ 'psql', '-XAtq', '-d', $node->connstr('postgres') ],
        '<', \$session->{in}, '>&', \$session->{out}, IPC::Run::timeout(60) );
    return $session;
}

sub send_sql {
    my ( $session, $sql ) = @_;
    $session->{in} .= "$sql\n";
    $session->{run}->pump_nb while length $session->{in};
    return;
}

# Returns all that the session has printed since it was last asked.
sub ask {
    my ( $session, $sql ) = @_;
    send_sql( $session, "$sql; SELECT 'answered';" );
    $session->{run}->pump while $session->{out} !~ /^answered\n\z/m;
    my $answer = $session->{out} =~ s/\n?answered\n\z//r;
    $session->{out} = q{};
    return $answer;
}

sub close_session {
    my ($session) = @_;
    $session->{run}->finish;
    return $session->{out};
}

sub wait_until {
    my ( $node, $condition ) = @_;
    for ( 1 .. 6000 ) {
        return if $node->safe_psql( 'postgres', "SELECT $condition" ) eq 't';
        usleep(10_000);
    }
    return BAIL_OUT("timed out waiting for $condition");
}

1;
