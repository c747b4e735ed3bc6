# Runs the SQL examples of the manual: the blocks of a page in order, in one session on a database of its own.
#
# A ```text block right after an ```sql block is its output. On the line before a block, <!-- not run --> leaves it
# out and <!-- fails --> says that it ends in an error.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node create_extension);

my $SEPARATOR = '-- end of example';

sub examples_in {
    my ($page) = @_;
    my $text = slurp_file($page);
    my @examples;
    while ( $text =~ /^(?:<!--[ ](not[ ]run|fails)[ ]-->\n+)? ```sql\n(.*?)^```\n (?:\n*```text\n(.*?)^```$)?/gmsx ) {
        my %example = ( mark => $1 // q{}, sql => $2, output => $3 );
        $example{line} = 1 + substr( $text, 0, $-[2] ) =~ tr/\n//;
        push @examples, \%example if $example{mark} ne 'not run';
    }
    return @examples;
}

# Editors strip the blanks that psql leaves at the ends of lines.
sub trimmed {
    my ($text) = @_;
    return $text =~ s/[ ]+$//gmr =~ s/\A\n+|\n+\z//gr;
}

# Returns what each example printed, messages included.
sub run_examples {
    my ( $node, $database, @examples ) = @_;
    my $script = join q{}, map { "$_->{sql}\n\\echo '$SEPARATOR'\n" } @examples;
    local $ENV{PGTZ} = 'UTC';
    IPC::Run::run( [ 'psql', '-Xq', '-d', $node->connstr($database) ], '<', \$script, '>&', \my $output );
    return split /^\Q$SEPARATOR\E\n/m, $output, -1;
}

my $node  = start_node('docs');
my @pages = @ARGV ? @ARGV : ( 'README.md', glob 'docs/*.md' );
for my $page (@pages) {
    my @examples = examples_in($page) or next;
    my $database = $page =~ s/\W/_/gr;
    $node->safe_psql( 'postgres', qq{CREATE DATABASE "$database"} );
    create_extension( $node, $database ) if $page ne 'README.md';

    my @outputs = run_examples( $node, $database, @examples );
    is( scalar @outputs, @examples + 1, "$page runs to its end" );
    for my $example (@examples) {
        my $output = shift @outputs // q{};
        my $name   = "$page:$example->{line}";
        my $error  = qr/^(?:psql:\S+ )?(?:ERROR|FATAL|error):|^invalid command|: No such file or directory$/m;
        if ( $example->{mark} eq 'fails' ) {
            like( $output, $error, "$name fails" );
        }
        else {
            unlike( $output, $error, "$name runs" );
        }
        is( trimmed($output), trimmed( $example->{output} ), "$name prints what the page shows" )
          if defined $example->{output};
    }
}

done_testing();
