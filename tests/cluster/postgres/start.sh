# What the official image's entry point does with its variables.
set -eu
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    initdb --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD") --auth scram-sha-256 \
        --encoding UTF8 --no-sync
    echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
    echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
fi
exec postgres -c 'listen_addresses=*' -k /tmp "$@"
