package WidecolCopies;

# What the tests of dumps, replicas and upgrades share: the tables of test/copies, and the checks on a copy of them.

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(fill report copy_works);

# The options go to safe_psql.
sub fill {
    my ( $node, $database, @options ) = @_;
    $node->safe_psql( $database, slurp_file('test/copies/tables.sql'), @options );
    return;
}

sub report {
    my ( $node, $database ) = @_;
    return $node->safe_psql( $database, slurp_file('test/copies/report.sql') );
}

# Passes if the copy shows that report, before and after a compaction; takes writes, which beat the copied cells and
# reach the index; and can be renamed and dropped with nothing left behind.
sub copy_works {
    my ( $node, $database, $report, $name ) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is( report( $node, $database ), $report, "$name has the rows, versions, regions and indexes" );
    $node->safe_psql( $database, q{SELECT widecol.flush('app.calls'), widecol.compact('app.calls', true)} );
    is( report( $node, $database ), $report, "$name keeps them through a compaction" );
    my $outcome = $node->safe_psql( $database, <<~'SQL' );
        UPDATE app.calls SET peer = 'new' WHERE duration = 5;
        UPDATE app.parted SET v = 'uno' WHERE k = 1;
        INSERT INTO app.kinds SELECT * FROM app.kinds;
        SELECT count(*), (SELECT max(v) FROM app.parted), (SELECT sum(hits) FROM app.kinds)
        FROM app.calls_by_peer WHERE peer = 'new';
        BEGIN;
        ALTER FOREIGN TABLE app.calls RENAME TO renamed;
        SELECT count(*) FROM app.all_cells WHERE value = 'new';
        SET client_min_messages = warning;
        DROP TABLE app.parted;
        DROP FOREIGN TABLE app.renamed, app.kinds CASCADE;
        SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = 'app'::regnamespace;
        ROLLBACK;
        SQL
    return is( $outcome, "17|uno|66\n17\nplace", "$name takes writes and DDL" );
}

1;
