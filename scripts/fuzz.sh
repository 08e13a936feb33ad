#!/usr/bin/env bash
# Runs each Go fuzz target whose name matches $2, in every module of the checkout, for the time $1.
set -euo pipefail
time=$1 pattern=$2
ran=0 failed=()

for module in $(git ls-files go.mod '*/go.mod' ':!*/testdata/*'); do
	dir=$(dirname "$module")
	listing=$(go test -C "$dir" -list '^Fuzz' ./...) || { echo "$listing" >&2; exit 1; }
	# The listing has a package's targets first, then its name on an "ok" line.
	for found in $(awk -v pattern="$pattern" '
		/^Fuzz/ && $1 ~ pattern { names[n++] = $1 }
		$1 == "ok" { for (i = 0; i < n; i++) print $2 ":" names[i]; n = 0 }' <<<"$listing"); do
		echo "== $found"
		ran=$((ran + 1))
		go test -C "$dir" -run '^$' -fuzz "^${found#*:}\$" -fuzztime "$time" "${found%:*}" || failed+=("$found")
	done
done

if ((ran == 0)); then
	echo "no fuzz target matches '$pattern'" >&2
	exit 1
fi
if ((${#failed[@]} > 0)); then
	printf 'FAILED %s\n' "${failed[@]}" >&2
	exit 1
fi
echo "$ran fuzz targets passed, $time each"
