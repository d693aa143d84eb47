#!/bin/bash
# Sniffs a replay with one view, on a terminal, and prints what that terminal shows at the end.
#
#     replay.sh BINARY CAPTURE PACKETS_A_SECOND 'FLAGS AND PIPES'
#
# It must be started in a network namespace of its own.
set -euo pipefail
binary=$1 capture=$2 rate=$3 view=$4
folder=$(mktemp -d)
terminal() { tmux -u -S "$folder/tmux" "$@"; }
trap 'terminal kill-server; rm -r "$folder"' EXIT

# Segmentation offload has left packets of up to 64 KB in the capture.
ip link add sender mtu 65535 type veth peer name sniffed mtu 65535
ip link set sender up
ip link set sniffed up

timed="/usr/bin/time -o $folder/time -f 'used %U %S %M'"
terminal new-session -d -x 200 -y 40 "trap : INT; $timed $binary -i sniffed $view; sleep 600"
sleep 2
tcpreplay --quiet --preload-pcap --pps "$rate" --pps-multi 200 --timer nano -i sender "$capture"
sleep 2

# The TUI has the counts on its screen. The other views give them once they are stopped.
terminal capture-pane -p
until [[ -s $folder/time ]]; do
    terminal send-keys C-c
    sleep 3
done
terminal capture-pane -p -S -500
cat "$folder/time"
