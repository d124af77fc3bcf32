#!/bin/sh
# Creates or upgrades Temporal's tables. It runs at every start.
set -eu

for pair in temporal:temporal temporal_visibility:visibility; do
    set -- temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db "${pair%:*}"
    "$@" setup-schema -v 0.0
    "$@" update-schema -d "/etc/temporal/schema/postgresql/v12/${pair#*:}/versioned"
done
