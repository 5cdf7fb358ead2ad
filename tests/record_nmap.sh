#!/usr/bin/env bash
# Record `nmap -sS` between two new network namespaces that have no route out.
# Usage, as root: unshare --net bash record_nmap.sh CAPTURE
set -euo pipefail

if [[ $(ip -o link show up | wc -l) -ne 0 ]]; then
    echo "run this in a new network namespace" >&2
    exit 2
fi

unshare --net sleep 100 &
target=$!
recorder=
trap 'kill $target $recorder 2>/dev/null || true' EXIT
while [[ $(readlink /proc/$target/ns/net) == $(readlink /proc/$$/ns/net) ]]; do sleep 0.05; done

ip link add scanner type veth peer name target netns $target
ip address add 192.0.2.1/24 dev scanner
ip link set scanner up
nsenter --net --target $target sh -c 'ip address add 192.0.2.2/24 dev target; ip link set target up'

timeout 90 tcpdump -n -U -i scanner -w - >"$1" 2>"$1.log" &
recorder=$!
until grep -q listening "$1.log"; do kill -0 $recorder; sleep 0.05; done
timeout 60 nmap -sS -n 192.0.2.2 >/dev/null
sleep 1.5 # The kernel hands packets to tcpdump up to a second late.
kill $recorder
wait $recorder || true
