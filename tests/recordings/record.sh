#!/usr/bin/env bash
# Record real tools between two new network namespaces that have no route out. Every address that
# is swept or forged is first given to one of the two.
#
# Usage, as root: unshare --net bash record.sh SCENE CAPTURE.gz
# With PAUSE set, it prints a line and waits for one, both before the scene and after it.
# Needs iproute2 and tcpdump, and what the scene runs: nmap, hping3, dnsmasq-base, openssh-server,
# openssh-client, sshpass, nginx-light, apache2-utils or traceroute.
set -euo pipefail

CLIENT=192.0.2.1 SERVER=192.0.2.2 SERVER6=2001:db8::2
RANGE=198.51.100   # The server's.
FORGED=203.0.113   # The client's.

scene_syn-scan() { nmap -n -sS $SERVER; }
scene_connect-scan-ipv6() { nmap -n -6 -sT --top-ports 30 $SERVER6; }
scene_xmas-scan() { nmap -n -sX --top-ports 100 $SERVER; }
scene_udp-scan() { nmap -n -sU --top-ports 60 --max-retries 0 --min-rate 100 $SERVER; }
scene_ping-sweep() { nmap -n -sn -PE --randomize-hosts --max-retries 0 $RANGE.1-120; }

scene_spoofed-syn-flood() {
    local senders=()
    for host in {1..20}; do
        hping3 -n -q -S -p 80 -c 100 -i u10000 -a $FORGED."$host" $SERVER &
        senders+=($!)
    done
    wait "${senders[@]}"
}

scene_smurf() {
    # With every address on one host, pinging each stands in for one ping to them all.
    hping3 -n -q -1 -d 1000 -c 8000 -i u200 -I client -a $FORGED.9 --rand-dest $RANGE.x
}

scene_dns-amplification() {
    local text senders=()
    text=$(printf 'x%.0s' {1..250})
    serve dnsmasq -k -C /dev/null -x "$scratch/pid" --no-resolv \
        --txt-record="a.example,$text,$text,$text,$text"
    # A query for TXT at a.example, with EDNS for a large answer (RFC 6891).
    printf '\0\1\1\0\0\1\0\0\0\0\0\1\1a\7example\0\0\20\0\1\0\0\51\20\0\0\0\0\0\0\0' >"$scratch/query"
    for host in {1..15}; do
        hping3 -n -q -2 -p 53 -E "$scratch/query" -d 38 -c 100 -i u10000 -a $FORGED.9 $RANGE."$host" &
        senders+=($!)
    done
    wait "${senders[@]}"
}

scene_ssh-guessing() {
    serve_ssh
    for guess in {1..30}; do
        sshpass -p "guess$guess" "${SSH[@]}" -o PubkeyAuthentication=no nobody@$SERVER true || true
    done
}

scene_ssh-automation() {
    serve_ssh
    for _ in {1..60}; do "${SSH[@]}" -i "$scratch/key" root@$SERVER true; done
}

scene_web-load() {
    head -c 2000 /dev/zero >"$scratch/index.html"
    echo "user root; daemon off; pid $scratch/pid; events {}
        http { access_log off; server { listen 80; root $scratch; } }" >"$scratch/nginx.conf"
    serve nginx -e /dev/null -c "$scratch/nginx.conf"
    ab -q -n 700 -c 10 http://$SERVER/
}

scene_traceroute() { traceroute -n -w 0.2 $RANGE.100; }

on_server() { nsenter --net --target "$server" "$@"; }

pause() { [[ -z ${PAUSE:-} ]] || { echo paused && read -r -t 120; }; }

serve() {
    nsenter --net --target "$server" timeout 250 "$@" &
    started+=($!)
    sleep 1
}

serve_ssh() {
    mkdir -p /run/sshd
    for key in host key; do ssh-keygen -q -t ed25519 -N '' -f "$scratch/$key"; done
    serve /usr/sbin/sshd -D -f /dev/null -h "$scratch/host" -o PidFile=none -o UsePAM=yes \
        -o StrictModes=no -o AuthorizedKeysFile="$scratch/key.pub"
    SSH=(timeout 20 ssh -F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null)
}

connect() {
    unshare --net sleep 300 &
    server=$!
    started+=("$server")
    while [[ /proc/$server/ns/net -ef /proc/$$/ns/net ]]; do sleep 0.05; done
    ip link add client type veth peer name server netns $server
    ip -batch - <<END
link set lo up
link set client up
address add $CLIENT/24 dev client
address add 2001:db8::1/64 dev client nodad
route add local $FORGED.0/24 dev lo
route add $RANGE.0/24 via $SERVER
END
    on_server ip -batch - <<END
link set lo up
link set server up
address add $SERVER/24 dev server
address add $SERVER6/64 dev server nodad
route add local $RANGE.0/24 dev lo
route add $FORGED.0/24 via $CLIENT
rule add from $RANGE.64/26 blackhole
END
}

if [[ $(ip -o link show up | wc -l) -ne 0 ]]; then
    echo "run this in a new network namespace" >&2
    exit 2
fi
scratch=$(mktemp -d) started=()
trap 'kill "${started[@]}" 2>/dev/null || true; rm -r "$scratch"' EXIT
connect

# Of a smurf attack, the victim sees only what comes back.
[[ $1 == smurf ]] && direction=in || direction=inout
timeout 250 tcpdump -n -U -B 65536 -s 96 -Q $direction -i client -w - >"$scratch/pcap" 2>"$scratch/log" &
recorder=$!
started+=("$recorder")
until grep -qs listening "$scratch/log"; do kill -0 $recorder; sleep 0.05; done
pause
"scene_$1" >/dev/null || [[ $? == 1 ]] # hping3 exits with 1 if it saw no reply of its own.
sleep 1.5                              # The kernel hands packets to tcpdump up to a second late.
pause
kill $recorder
wait $recorder || true
gzip -9n <"$scratch/pcap" >"$2"
