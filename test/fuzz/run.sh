#!/bin/bash
# Runs the fuzzers that fuzz.mk has built, and prints TAP. An input that fails is saved beside its corpus.
# Usage: run.sh DIRECTORY EXTENSION_SCRIPT SECONDS [TARGET...]   With 0 seconds, each target has a fixed number of runs.
set -euo pipefail
built=$(realpath "$1") script=$2 seconds=$3
shift 3

WIDECOL_BUILD=$(mktemp -d)
# shellcheck source=scripts/sandbox.sh
source "$(dirname "$0")/../../scripts/sandbox.sh"
trap 'cluster_stop; rm -rf "$WIDECOL_BUILD"' EXIT
PATH=$("$PG_CONFIG" --bindir):$PATH

declare -A decoder_runs=([vector]=20000 [history]=20000 [record]=20000 [directory]=20000 [leveldb]=20000)
declare -A server_runs=([hbase]=4000 [options]=4000 [index]=2000 [value]=10000 [store]=300)
(($#)) || set -- vector history record directory leveldb hbase options index value store

# A backend's one transaction keeps what its subtransactions leave behind, so a long run takes several.
round_seconds=30

export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0 UBSAN_OPTIONS=print_stacktrace=1

start_server() {
	local library=$run/server.so
	chmod a+rx "$WIDECOL_BUILD"
	mkdir -p "$run"
	give_to_server_user "$run"
	cp "$built/server.so" "$built/first.so" "$run"
	cluster_start fsync=off widecol.maintenance=off client_min_messages=error
	LD_PRELOAD="$(clang -print-file-name="libclang_rt.asan-$(uname -m).so") $run/first.so" cluster_ctl restart
	sed "/^\\\\echo/d; s|MODULE_PATHNAME|$library|" "$script" |
		psql -Xq -v ON_ERROR_STOP=1 -v library="$library" -o /dev/null -f - -f "$(dirname "$0")/server.sql"
}

# Arguments: the target, then libFuzzer's options. Leaves libFuzzer's output in $log.
run_fuzzer() {
	local corpus=$findings/$1
	local options=("${@:2}" -timeout=20 -max_len=4096 "-artifact_prefix=$corpus-" "$corpus")
	mkdir -p "$corpus"
	if [[ -v decoder_runs[$1] ]]; then
		FUZZ_TARGET=$1 FUZZ_CORPUS=$corpus "$built/decoders" "${options[@]}" >"$log" 2>&1 || true
	else
		give_to_server_user "$findings" "$corpus"
		truncate --size=0 "$run/server.log"
		psql -Xq -v target="$1" -v corpus="$corpus" -v options="fuzz$(printf ',%s' "${options[@]}")" >"$log" 2>&1 \
			<<<"VACUUM; SELECT fuzz(:'target', :'corpus', :'options')" || true
		cat "$run/server.log" >>"$log"
	fi
	grep -q '^Done [0-9]* runs' "$log"
}

fuzz_target() {
	local left
	if ((seconds == 0)); then
		run_fuzzer "$1" -seed=1 "-runs=${decoder_runs[$1]:-${server_runs[$1]}}"
		return
	fi
	for ((left = seconds; left > 0; left -= round_seconds)); do
		run_fuzzer "$1" "-max_total_time=$((left < round_seconds ? left : round_seconds))" || return
	done
}

log=$WIDECOL_BUILD/log
findings=$built/$( ((seconds)) && echo corpus || echo smoke)
((seconds)) || rm -rf "$findings"
status=0 number=0
for target; do
	[[ -v decoder_runs[$target] ]] || cluster_is_running || start_server
	if fuzz_target "$target"; then
		echo "ok $((++number)) - fuzz $target: $(grep -o 'cov: [0-9]*' "$log" | tail -n 1)"
	else
		echo "not ok $((++number)) - fuzz $target"
		grep -Ev '^#[0-9]|^INFO|fuzzer::|/postgres\+' "$log" | tail -n 60 | sed 's/^/# /'
		cluster_stop
		status=1
	fi
done
echo "1..$number"
exit $status
