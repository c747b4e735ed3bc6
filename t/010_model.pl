# One random history gives the model's answers wherever flushes, compactions, splits, merges and restarts fall in it.
# WIDECOL_SEEDS=1..500 runs more histories.

use strict;
use warnings;

use List::Util qw(first);
use Test::More;
use WidecolHistory;
use WidecolTest qw(start_node);

my ( $first_seed, $last_seed ) = ( $ENV{WIDECOL_SEEDS} // '1..4' ) =~ /^(\d+)[.][.](\d+)$/;
my $STEPS = 300;

my $node = start_node('model');
my $now  = $node->safe_psql( 'postgres', 'SELECT now()' );
$node->safe_psql( 'postgres', <<~"SQL" );
    CREATE FUNCTION hour(integer) RETURNS timestamptz IMMUTABLE RETURN timestamptz '$now' + \$1 * interval '1 hour';
    CREATE FUNCTION hours(timestamptz) RETURNS integer IMMUTABLE RETURN extract(epoch FROM \$1 - hour(0)) / 3600;
    SQL

sub any_maintenance {
    my $key = int rand 60;
    return WidecolHistory::pick(
        (q{PERFORM widecol.flush('TABLE_rows')}) x 6,
        (q{PERFORM widecol.compact('TABLE_rows')}) x 2,
        q{PERFORM widecol.compact('TABLE_rows', major => true)},
        qq{PERFORM widecol.split_region('TABLE_rows', '$key') WHERE NOT EXISTS
            (SELECT FROM widecol.regions WHERE table_name = 'TABLE_rows'::regclass AND start_key = '$key')},
        q{PERFORM widecol.merge_regions('TABLE_rows', 1, 2)
            WHERE EXISTS (SELECT FROM widecol.regions WHERE table_name = 'TABLE_rows'::regclass AND region = 2)},
    );
}

my $tiny = q{, blocksize '1kB', max_filesize '16kB', memstore_flushsize '4kB'};
my %ways = (
    untouched => { settings => 'SET widecol.maintenance = off' },
    tended => { settings => 'SET widecol.maintenance = off; SET widecol.compaction_max_files = 2', maintenance => 0.2 },
    tiny  => { settings => q{SET widecol.write_buffer = '64kB'}, options => $tiny, maintenance => 0.05, restarts => 1 },
    plain => { settings => 'SET widecol.enable_pushdown = off',  options => $tiny, maintenance => 0.5 },
);

# Runs some steps in one session, and returns the first whose answer is wrong, as text.
sub first_fault {
    my ( $table, $way, @steps ) = @_;
    my $script = "$way->{settings};\n";
    for my $step (@steps) {
        $script .= "$step->{sql};\n\\echo ====\n";
        $script .= 'DO $$ BEGIN ' . any_maintenance() . "; END \$\$;\n" if rand() < ( $way->{maintenance} // 0 );
    }
    my @answers = split /^====\n?/m, $node->safe_psql( 'postgres', $script =~ s/TABLE_/${table}_/gr );
    for my $step (@steps) {
        my @got      = grep { $_ ne q{} } split /\n/, shift @answers // q{};
        my @expected = @{ $step->{answer} };
        my $wrong    = first { ( $got[$_] // q{} ) ne ( $expected[$_] // q{} ) } 0 .. @got;
        next if !defined $wrong;
        return "$step->{sql}\nline $wrong is '@{[ $got[$wrong] // q{} ]}', not '@{[ $expected[$wrong] // q{} ]}'";
    }
    return q{};
}

for my $seed ( $first_seed .. $last_seed ) {
    srand $seed;
    my @history = WidecolHistory->random_history($STEPS);
    for my $name ( sort keys %ways ) {
        my ( $table, $way ) = ( "${name}_$seed", $ways{$name} );
        my @steps = @history;
        my $fault = q{};
        $node->safe_psql( 'postgres',
            WidecolHistory::table_definition( $way->{options} // q{} ) =~ s/TABLE_/${table}_/gr );
        if ( $way->{restarts} ) {
            my $cut = first { !$steps[$_]{in_transaction} } int( rand @steps ) .. $#steps;
            $fault = first_fault( $table, $way, splice @steps, 0, $cut + 1 );
            $node->stop( $seed % 2 ? 'immediate' : 'fast' );
            $node->start;
        }
        is( $fault || first_fault( $table, $way, @steps ), q{}, "seed $seed, $name" );
        $node->safe_psql( 'postgres', "DROP FOREIGN TABLE ${table}_rows CASCADE" );
    }
}

done_testing();
