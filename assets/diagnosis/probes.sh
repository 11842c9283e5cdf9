# Probes of a running cluster, beside those of checks/listeners.sh.

# push ADDRESS PORT SECONDS HEADER_BYTES SIZE: one TCP packet of that size. A TLS server turns it away at once, and any
# reaction shows that it arrived.
push() {
  timeout $(($3 + 3)) bash -c 'exec 3<>/dev/tcp/$0/$1 || exit 2
    printf "%-$3s" "GET /" | dd bs=$3 count=1 iflag=fullblock status=none >&3
    read -r -t $2 -n 1 <&3
    [ $? -le 128 ]' "$1" "$2" "$3" $(($5 - $4)) 2>/dev/null
  case $? in 0) echo "arrived=$1 $5" ;; 1) echo "lost=$1 $5" ;; esac
}

# received DEVICE
received() { echo "received=$(cat "/sys/class/net/$1/statistics/rx_packets")"; }

# pod_ports ADDRESS: the TCP ports that listen in the pod that has this address.
pod_ports() {
  for namespace in /run/netns/*; do
    nsenter "--net=$namespace" ip -o address show to "$1" 2>/dev/null | grep -q . || continue
    echo "ports=$1" $(nsenter "--net=$namespace" ss -Hlnt | awk '{ sub(/.*:/, "", $4); print $4 }' | sort -un)
    return
  done
}
