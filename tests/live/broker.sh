#!/bin/bash
# Runs Debian's RabbitMQ in namespaces of its own, with private folders, until standard input ends.
# RABBITMQ_CONF may hold its configuration, and PLUGINS its plugins with commas between them.
# Once it listens on 5672 or 5671, prints two lines: the id
# of a process for `nsenter --net --target`, and the home folder in which rabbitmqctl finds the
# broker's cookie. Needs root.
set -euo pipefail

if [[ ${1:-} != inside ]]; then
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    # The end of a PID namespace's first process is the end of all that it started.
    (exec unshare --net --pid --mount-proc --fork --kill-child bash "$0" inside "$folder" "$BASHPID")
    exit
fi

folder=$2
ip link set lo up
export HOME=$folder RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_MNESIA_BASE=$folder/data \
    RABBITMQ_LOG_BASE=$folder/log RABBITMQ_CONFIG_FILE=$folder/rabbitmq RABBITMQ_CONF_ENV_FILE=$folder/env \
    RABBITMQ_ENABLED_PLUGINS_FILE=$folder/plugins
echo "${RABBITMQ_CONF:-}" >"$folder/rabbitmq.conf"
echo "[${PLUGINS:-}]." >"$folder/plugins"
/usr/lib/rabbitmq/bin/rabbitmq-server >"$folder/output" 2>&1 </dev/null &
broker=$!

until [[ $(ss -Hltn 'sport = 5672 or sport = 5671') ]]; do
    if ! kill -0 $broker 2>/dev/null || ((SECONDS > 300)); then
        echo "RabbitMQ did not start:" >&2
        cat "$folder/output" >&2
        exit 1
    fi
    sleep 0.2
done
echo "$3"
echo "$folder"
cat >/dev/null
