# docs/reference.md has a row for every option, public function, view and setting, with each setting's default.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node);

my $node      = start_node('reference');
my $reference = slurp_file('docs/reference.md');

sub rows_of {
    my ($sql) = @_;
    return split /\n/, $node->safe_psql( 'postgres', "LOAD 'widecol_fdw'; $sql" );
}

# Passes if each name is in the first column of a table.
sub all_listed {
    my ( $what, @names ) = @_;
    my @missing = grep { $reference !~ /^\| [^|]*`\Q$_\E[`(]/m } @names;
    return is( @names ? "@missing" : 'none found', q{}, "all $what are listed" );
}

my @options;
for my $definition ( q{(k text) SERVER widecol OPTIONS (x 'x')}, q{(rowkey text OPTIONS (x 'x')) SERVER widecol} ) {
    my ( undef, undef, $stderr ) = $node->psql( 'postgres', "CREATE FOREIGN TABLE t $definition" );
    push @options, split /, /, $stderr =~ /here are: ([^.]+)/ ? $1 : 'a hint';
}
all_listed( 'options', @options );

all_listed( 'functions', rows_of(<<~'SQL') );
    SELECT proname FROM pg_proc p
    WHERE pronamespace = 'widecol'::regnamespace AND obj_description(oid, 'pg_proc') NOT LIKE 'internal:%'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid)
      AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
    SQL
all_listed( 'views', rows_of(q{SELECT viewname FROM pg_views WHERE schemaname = 'widecol'}) );

for ( rows_of(q{SELECT substr(name, 9), current_setting(name) FROM pg_settings WHERE name LIKE 'widecol.%'}) ) {
    my ( $name, $default ) = split /[|]/;
    my ($listed) = $reference =~ /^\| `$name` \| (\S+) \|/m;
    is( $listed, length $default ? "`$default`" : 'empty', "setting $name is listed with its default" );
}

done_testing();
