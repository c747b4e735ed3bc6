package WidecolTest;

# What the TAP tests share, on top of PostgreSQL::Test::Cluster.

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use Test::More;

our @EXPORT_OK = qw(start_node create_extension same_rows sql_fails);

# PostgreSQL 15's modules send the reason why a test died only to its log. $^S is zero outside of eval.
$SIG{__DIE__} //= sub {    ## no critic (RequireLocalizedPunctuationVars)
    diag( 'died: ' . substr $_[0], 0, 2000 ) if defined $^S && !$^S;
};

# Starts a cluster whose database "postgres" has the extension and the server "widecol". The option conf is text
# for postgresql.conf; the others go to PostgreSQL::Test::Cluster's init.
sub start_node {
    my ( $name, %options ) = @_;
    my $conf = delete $options{conf} // q{};
    my $node = PostgreSQL::Test::Cluster->new($name);
    $node->init( extra => [ '--encoding=UTF8', '--no-locale' ], %options );
    $node->append_conf( 'postgresql.conf', "log_statement = none\n$conf" );
    $node->start;
    create_extension( $node, 'postgres' );
    return $node;
}

sub create_extension {
    my ( $node, $database ) = @_;
    $node->safe_psql( $database,
        'CREATE EXTENSION widecol_fdw; CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw' );
    return;
}

# Passes if two queries return the same rows, in any order, and at least one.
sub same_rows {
    my ( $node, $got, $expected, $name ) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $differences = $node->safe_psql( 'postgres', <<~"SQL" );
        WITH got AS (SELECT q::text AS r FROM ($got) q), expected AS (SELECT q::text AS r FROM ($expected) q)
        (SELECT 'extra ' || r FROM (TABLE got EXCEPT ALL TABLE expected) d LIMIT 5)
        UNION ALL (SELECT 'missing ' || r FROM (TABLE expected EXCEPT ALL TABLE got) d LIMIT 5)
        UNION ALL SELECT 'no rows to compare' WHERE NOT EXISTS (TABLE expected)
        SQL
    return is( $differences, q{}, $name );
}

# Passes if the SQL fails with a matching message. The message includes the SQLSTATE.
sub sql_fails {
    my ( $node, $sql, $pattern, $name ) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my ( $status, undef, $stderr ) = $node->psql( 'postgres', "\\set VERBOSITY verbose\n$sql" );
    return like( $status ? $stderr : q{}, $pattern, $name );
}

1;
