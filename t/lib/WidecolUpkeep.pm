package WidecolUpkeep;

# What the tests of maintenance share.

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time usleep);

our @EXPORT_OK = qw(session eventually statistic set_settings twin_tables put_both intact);

# A psql that stays connected, and that errors do not end.
sub session {
    my ($node) = @_;
    return $node->background_psql( 'postgres', on_error_stop => 0 );
}

# Passes once the condition is true.
sub eventually {
    my ( $session, $condition, $name ) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
    my $answer;
    $session->set_query_timer_restart;
    usleep 20_000 while ( $answer = $session->query_safe("SELECT $condition") ) ne 't' && time < $deadline;
    return is( $answer, 't', $name );
}

# SQL for an expression over a table's row of widecol.stat_tables.
sub statistic {
    my ( $table, $expression ) = @_;
    return "(SELECT $expression FROM widecol.stat_tables WHERE table_name = '$table'::regclass)";
}

# Sets widecol.* settings for the server, and waits until the session has them.
sub set_settings {
    my ( $session, %settings ) = @_;
    my $loaded = $session->query_safe('SELECT pg_conf_load_time()');
    $session->query_safe("ALTER SYSTEM SET widecol.$_ = '$settings{$_}'") for sort keys %settings;
    $session->query_safe('SELECT pg_reload_conf()');
    usleep 10_000 while $session->query_safe('SELECT pg_conf_load_time()') eq $loaded;
    return;
}

# SQL that creates a widecol table, and an ordinary one with "_plain" after its name.
sub twin_tables {
    my ( $table, $options ) = @_;
    $options = $options ? ", $options" : q{};
    return <<~"SQL";
        CREATE FOREIGN TABLE $table (k integer, v text) SERVER widecol OPTIONS (rowkey 'k'$options);
        CREATE TABLE ${table}_plain (k integer PRIMARY KEY, v text);
        SQL
}

# SQL that puts the same new values under the keys of a generate_series() in both, in one statement.
sub put_both {
    my ( $table, $series ) = @_;
    return <<~"SQL";
        WITH new AS (SELECT k, md5(random()::text) FROM generate_series($series) k),
             put AS (INSERT INTO $table TABLE new)
        INSERT INTO ${table}_plain TABLE new ON CONFLICT (k) DO UPDATE SET v = excluded.v;
        SQL
}

# SQL for whether both have the same rows, at least one, and widecol.verify finds nothing.
sub intact {
    my ($table) = @_;
    my $digest = q{SELECT md5(string_agg(k || v, ',' ORDER BY k))};
    return
      "(($digest FROM $table) = ($digest FROM ${table}_plain) AND NOT EXISTS (SELECT FROM widecol.verify('$table')))";
}

1;
