package Differential;

# Runs seeded random queries on widecol tables, in schema "wide", and on ordinary ones, in schema "plain".
# WIDECOL_SEED in the environment picks other queries, and WIDECOL_LONG_TESTS=1 asks twenty times as many.

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(prepare_differential rounds pick chance operand query agree);

my @arguments;

sub prepare_differential {
    my ($node) = @_;
    my $seed = $ENV{WIDECOL_SEED} // 1;
    srand $seed;
    note "WIDECOL_SEED=$seed";
    $node->safe_psql( 'postgres', <<~'SQL' );
        CREATE SCHEMA wide;
        CREATE SCHEMA plain;

        -- The rows of a generic plan, or with "moves" what those FETCHes give. An error counts as an answer.
        CREATE FUNCTION answer(settings text[], query text, arguments text, moves text[]) RETURNS text[]
        LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
        DECLARE
            result text[] := '{}';
            step text;
            one record;
        BEGIN
            PERFORM set_config(split_part(s, '=', 1), split_part(s, '=', 2), true) FROM unnest(settings) s;
            EXECUTE CASE WHEN moves = '{}' THEN 'PREPARE q AS ' ELSE 'DECLARE c SCROLL CURSOR FOR ' END || query;
            FOREACH step IN ARRAY coalesce(nullif(moves, '{}'), ARRAY['EXECUTE q' || arguments]) LOOP
                FOR one IN EXECUTE step LOOP
                    result := result || one::text;
                END LOOP;
            END LOOP;
            RAISE SQLSTATE 'WC000';
        EXCEPTION
            WHEN SQLSTATE 'WC000' THEN
                EXECUTE 'DEALLOCATE ALL';
                RETURN CASE WHEN query ~ 'ORDER BY[^)]*$' THEN result ELSE ARRAY(SELECT unnest(result) ORDER BY 1) END;
            WHEN OTHERS THEN
                EXECUTE 'DEALLOCATE ALL';
                RETURN ARRAY['ERROR', SQLERRM];
        END $$;

        CREATE FUNCTION verdict(variants text[], settings text[], query text, arguments text, moves text[]) RETURNS text
        LANGUAGE plpgsql AS $$
        DECLARE
            expected text[] := answer('{search_path=plain}', query, arguments, moves);
            got text[];
            variant text;
        BEGIN
            FOREACH variant IN ARRAY variants LOOP
                got := answer(settings || ARRAY['search_path=wide', variant], query, arguments, moves);
                IF got <> expected OR expected[1] = 'ERROR' THEN
                    RETURN format('%s %s %s with %s, %s gives %s, not %s', query, arguments, moves, variant, settings,
                                  left(got::text, 300), left(expected::text, 300));
                END IF;
            END LOOP;
            RETURN CASE WHEN expected = '{}' THEN 'empty' ELSE 'same' END;
        END $$;
        SQL
    return;
}

sub rounds {
    my ($usual) = @_;
    return $usual * ( $ENV{WIDECOL_LONG_TESTS} ? 20 : 1 );
}

sub pick {
    my @choices = @_;
    return $choices[ rand @choices ];
}

sub chance {
    my ($probability) = @_;
    return rand() < $probability;
}

# A constant of a type as a query can bring it: as it is, from a subquery, or as a parameter.
sub operand {
    my ( $constant, $type ) = @_;
    return "($constant)::$type"                 if chance(0.6);
    return "(SELECT ($constant)::$type)::$type" if chance(0.4);
    push @arguments, "($constant)::$type";
    return q{$} . @arguments . "::$type";
}

sub _array {
    my @items = @_;
    return 'ARRAY[' . join( ', ', map { "\$item\$$_\$item\$" } @items ) . ']::text[]';
}

# Packs a query with the parameters that operand() has made since the last one. A cursor takes them as constants.
sub query {
    my ( $sql, $settings, @moves ) = @_;
    my @values = splice @arguments;
    my @used;
    $sql =~ s/\$(\d+)/@moves ? $values[$1 - 1] : q{$} . push @used, $values[$1 - 1]/gex;
    my $list = @used ? '(' . join( ', ', @used ) . ')' : q{};
    return join ', ', _array( @{$settings} ), "\$item\$$sql\$item\$", "\$item\$$list\$item\$", _array(@moves);
}

# Passes if all queries give the ordinary tables' rows under each variant, a setting, and if enough give any rows.
sub agree {
    my ( $node, $queries, $variants, $name ) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $settings = _array( @{$variants} );
    my @verdicts = split /\n/,
      $node->safe_psql( 'postgres', join q{}, map { "SELECT verdict($settings, $_);\n" } @{$queries} );
    my @faults = grep { $_ ne 'same' && $_ ne 'empty' } @verdicts;
    push @faults, 'too few queries return rows' if ( grep { $_ eq 'same' } @verdicts ) < @{$queries} / 4;
    return is( join( "\n", splice @faults, 0, 5 ), q{}, $name );
}

1;
