#!/bin/bash
# Run by TestLabUplink as PID 1 of new namespaces, which stand in for the host.
set -euo pipefail
[ $$ = 1 ] && [ -z "$(ip route)" ] || exit 1

lab() { "$NODEINIT_BIN" lab --name "$@"; }
describe() { ip -4 address; ip -4 route; ip -brief link | cut -d' ' -f1; nft list ruleset; cat /proc/sys/net/ipv4/ip_forward; }
resolves() { lab "$1" exec client -- getent ahostsv4 far.example.test | grep 203.0.113.9; }

# The internet has no route back to a lab, so an answer from it proves the NAT.
mount --bind "$(dirname "$0")/lab-resolv.conf" /etc/resolv.conf
mount -t tmpfs tmpfs /run
echo 0 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
ip netns add internet
ip link add wan type veth peer name eth0 netns internet
ip address add 203.0.113.1/24 dev wan
ip link set wan up
ip -n internet address add 203.0.113.2/24 dev eth0
ip -n internet link set eth0 up
ip netns exec internet dnsmasq --conf-file=/dev/null --pid-file= --no-resolv --host-record=far.example.test,203.0.113.9
before=$(describe)

lab closed up --nodes 1 --off
if resolves closed; then exit 1; fi
lab closed down

lab first up --nodes 1 --off --uplink
lab second up --nodes 1 --off --uplink
resolves first
lab first exec client -- timeout 5 bash -c ': </dev/tcp/203.0.113.2/53'
lab first down
resolves second
lab second down
[ "$(describe)" = "$before" ]
