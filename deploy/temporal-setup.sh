#!/bin/sh
# Prepares Temporal for docker-compose.yml. Either step may be repeated.
set -eu

schema() {
	temporal-sql-tool --database "$1" create-database
	temporal-sql-tool --database "$1" setup-schema --version 0.0
	temporal-sql-tool --database "$1" update-schema --schema-name "postgresql/v12/$2"
}

# The server's port opens before its services are ready, and a new namespace
# takes a while to reach them all.
patiently() {
	for _ in $(seq 60); do
		if "$@"; then return; fi
		sleep 1
	done
	return 1
}

namespace() {
	temporal operator namespace describe --namespace default >/dev/null 2>&1 ||
		temporal operator namespace create --namespace default --retention 72h
}

case "${1-}" in
schema)
	schema temporal temporal
	schema temporal_visibility visibility
	;;
namespace)
	patiently namespace
	for name in StrettoAgent StrettoConversation StrettoState; do
		patiently temporal operator search-attribute create --namespace default --name "$name" --type Keyword
	done
	;;
*)
	echo "usage: $0 schema|namespace" >&2
	exit 2
	;;
esac
