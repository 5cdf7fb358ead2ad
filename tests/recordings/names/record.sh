#!/usr/bin/env bash
# Make the logs beside this script with real resolvers and a real proxy, in a network namespace
# that has no route out. It needs root, dnsmasq, unbound, named, dig, squid, curl and python3.
set -euo pipefail
[[ ${1:-} == inside ]] || exec unshare --net "$0" inside
out=$(realpath "$(dirname "$0")")
cd "$(mktemp -d)" && chmod 777 .
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$PWD"' EXIT

pc=192.168.1.20 phone=fd00::30 resolver=192.168.1.1 upstream=198.51.100.53 web=203.0.113.9
ip link set lo up
for address in $pc $phone $resolver fd00::1 $upstream $web; do ip address add $address dev lo; done
dnsmasq=(timeout 120 dnsmasq -k -C /dev/null --no-resolv --no-hosts --bind-interfaces --pid-file=)
"${dnsmasq[@]}" -a $upstream --local=/com/net/org/ --local-ttl=300 \
    --host-record=edge.example.net,$web,2001:db8::9 --cname=www.example.com,edge.example.net &
timeout 120 python3 -m http.server --bind $web 80 >/dev/null 2>&1 &

# Start a resolver, ask it, and stop it.
ask() {
    "$@" &
    sleep 2
    for question in www.example.com "www.example.com AAAA" missing.example.org ads.example.org \
        "data.example.net TXT" "-x $web" WWW.Example.com; do
        dig -b $pc @$resolver +tries=1 +time=2 $question >/dev/null
    done
    dig -b $phone @fd00::1 +tries=1 +time=2 edge.example.net >/dev/null
    sleep 1 && kill $! && wait $! || true
}

for form in "" =extra; do
    ask "${dnsmasq[@]}" -a $resolver -a fd00::1 --server=$upstream --address=/ads.example.org/0.0.0.0 \
        --log-queries$form --log-facility="$PWD/dnsmasq${form/=/-}.log"
done

for form in queries replies; do
    cat >unbound.conf <<END
server:
    interface: $resolver
    interface: fd00::1
    access-control: 0.0.0.0/0 allow
    access-control: ::/0 allow
    module-config: iterator
    chroot: ""
    username: ""
    pidfile: ""
    logfile: $PWD/unbound-$form.log
    log-queries: yes
    log-$form: yes
    log-tag-queryreply: $([[ $form == replies ]] && echo yes || echo no)
    log-time-ascii: $([[ $form == replies ]] && echo yes || echo no)
    local-zone: ads.example.org refuse
forward-zone:
    name: .
    forward-addr: $upstream
END
    ask timeout 60 unbound -d -c unbound.conf
done

cat >named.conf <<END
options {
    directory "$PWD"; pid-file none; session-keyfile none; dnssec-validation no;
    listen-on { $resolver; }; listen-on-v6 { fd00::1; };
    forward only; forwarders { $upstream; }; allow-recursion { any; };
};
controls { };
logging {
    channel log { file "bind.log"; print-time yes; print-category yes; print-severity yes; };
    category queries { log; };
    category default { null; };
};
END
ask timeout 60 named -f -c "$PWD/named.conf"

cat >squid.conf <<END
http_port $resolver:3128
dns_nameservers $upstream
visible_hostname proxy
pid_filename none
cache_log /dev/null
pinger_enable off
shutdown_lifetime 0 seconds
acl ads dstdomain ads.example.org
http_access deny ads
http_access allow all
access_log stdio:$PWD/squid.log squid
access_log stdio:$PWD/squid-combined.log combined
END
ip address add 2001:db8::9 dev lo
timeout 60 squid -N -f squid.conf &
sleep 3
fetch=(curl -s -o /dev/null -m 5 --noproxy "" --interface $pc -x $resolver:3128)
"${fetch[@]}" "http://user:secret@www.example.com/page?token=secret"
"${fetch[@]}" --proxytunnel http://edge.example.net/
"${fetch[@]}" --data x http://$web/gate.php
"${fetch[@]}" http://ads.example.org/banner.gif
"${fetch[@]}" https://ads.example.org/ || true
"${fetch[@]}" http://missing.example.org/
sleep 1 && kill $! && wait $! || true
install -m 644 -t "$out" ./*.log
