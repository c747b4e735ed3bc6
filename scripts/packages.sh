# shellcheck shell=bash
# The packages that each job needs, and how to get the missing ones.

install_packages() {
	local package missing=() sudo=()
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || sudo=(sudo)
	echo "Installing ${missing[*]}" >&2
	"${sudo[@]}" apt-get -qq update
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
	# Debian starts these as services, but the tests run copies of their own.
	for package in "${missing[@]}"; do
		if [[ $package =~ ^(pgbouncer|prometheus-postgres-exporter)$ && -d /run/systemd/system ]]; then
			"${sudo[@]}" systemctl disable --now "$package"
		fi
	done
}

# Without PG_CONFIG, the distribution's own PostgreSQL is installed and chosen.
install_build_packages() {
	local major
	install_packages gcc g++ make rsync libleveldb-dev libsnappy-dev postgresql-client-common postgresql-common
	if [[ -z ${PG_CONFIG:-} ]]; then
		major=$(/usr/share/postgresql-common/supported-versions | tail -n 1)
		install_packages "postgresql-$major" "postgresql-server-dev-$major"
		export PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
	fi
}

install_test_packages() {
	install_build_packages
	install_packages libipc-run-perl clang libclang-rt-dev bzip2 ieee-data unicode-data python3-psycopg \
		default-jdk-headless libpostgresql-jdbc-java pgbouncer prometheus-postgres-exporter
}

install_bench_packages() {
	install_build_packages
	install_packages bzip2 unicode-data python3-psycopg
}

install_lint_packages() {
	install_build_packages
	install_packages git clang-format clang-tidy shellcheck shfmt perltidy libperl-critic-perl black flake8 checkstyle
}

install_packaging_packages() {
	install_build_packages
	install_packages git unzip build-essential debhelper fakeroot postgresql-server-dev-all libipc-run-perl
}

# Fetches a major version of PostgreSQL from conda-forge into build/, once, and prints the path of its pg_config.
conda_pg_config() {
	local prefix=${WIDECOL_CONDA:-$PWD/build/conda}/$1
	[[ -x $prefix/bin/pg_config ]] ||
		micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "postgresql=$1" >/dev/null ||
		return
	echo "$prefix/bin/pg_config"
}
