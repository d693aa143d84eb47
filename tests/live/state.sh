#!/bin/bash
# Prints the state of the broker of broker.sh, for `--broker-state`. Takes its home folder, and runs in its namespace.
set -euo pipefail

export HOME=$1
ctl() { /usr/lib/rabbitmq/bin/rabbitmqctl --node rabbit@localhost -q --formatter json "$@"; }

ctl list_connections pid name user vhost protocol state timeout frame_max client_properties
ctl list_channels pid connection number confirm prefetch_count messages_unacknowledged messages_unconfirmed
ctl list_consumers
ctl list_queues name type messages_ready messages_unacknowledged consumers arguments
