# The builtin pod network's agent. It runs on every node, watches the Nodes, and keeps this node's CNI configuration,
# routes and masquerading in line with them. Its image is plain busybox: ip, nft and kubectl are the host's own.
# Settings: NODE_NAME, MODE (direct or vxlan), POD_RANGES, and MTU if it is not to be worked out.
set -u
NODES=/tmp/nodes DIRTY=/tmp/dirty WAKE=/tmp/wake READY=/tmp/ready
DEVICE=slipway.vxlan VXLAN_PORT=4789 PROTOCOL=177
FIELDS='{.metadata.name}|{.spec.podCIDRs[*]}|{.status.addresses[?(@.type=="InternalIP")].address}{"\n"}'
export HOME=/tmp PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# Through the host's env, or busybox would run its own ip.
host() { chroot /host /usr/bin/env "$@"; }
log() { echo "$(date -u +%T) $*" >&2; }
kubectl=/host/usr/local/bin/kubectl
[ -x $kubectl ] || kubectl=/host/usr/bin/kubectl
[ -x $kubectl ] || { log "this node has no kubectl in /usr/local/bin or /usr/bin"; exit 1; }

wake() { [ -e $DIRTY ] || { : >$DIRTY; echo >&3; }; }

note() {
  known=
  [ ! -f "$NODES/$1" ] || read -r known <"$NODES/$1"
  [ "$known" != "$1|$2|$3" ] || return 1
  echo "$1|$2|$3" >/tmp/node && mv /tmp/node "$NODES/$1"
}

# Each round starts from a full list, so that nodes which left while no watch ran are forgotten.
follow_nodes() {
  while :; do
    if timeout 20 $kubectl get nodes -o jsonpath="{range .items[*]}$FIELDS{end}" >/tmp/list; then
      while IFS='|' read -r name ranges addresses; do note "$name" "$ranges" "$addresses"; done </tmp/list
      ls $NODES | awk -F'|' 'NR == FNR { listed[$1]; next } !($0 in listed)' /tmp/list - |
        while read -r name; do rm -f "$NODES/$name"; done
      wake
      $kubectl get nodes --watch --output-watch-events -o jsonpath="{.type}|$(echo "$FIELDS" | sed 's/{\.\([ms]\)/{.object.\1/g')" |
        while IFS='|' read -r type name ranges addresses; do
          case $type in
            DELETED) rm -f "$NODES/$name" && wake ;;
            ADDED | MODIFIED) note "$name" "$ranges" "$addresses" && wake ;;
          esac
        done
    fi
    sleep 1
  done
}

# A tunnel end's MAC follows from the node's name, so nodes need not tell each other theirs.
mac_of() { echo "$1" | sha256sum | sed -E 's/^(..)(..)(..)(..)(..).*/02:\1:\2:\3:\4:\5/'; }

ensure_tunnel() {
  if ! host ip -d -o link show $DEVICE 2>/dev/null | grep -qF "local $address "; then
    host ip link delete $DEVICE 2>/dev/null
    # Some network cards corrupt offloaded checksums of masqueraded tunnel packets; over IPv4 they are optional.
    case $address in *:*) checksum= ;; *) checksum=noudpcsum ;; esac
    host ip link add $DEVICE address "$(mac_of "$NODE_NAME")" type vxlan id 177 local "$address" dev "$interface" \
      dstport $VXLAN_PORT nolearning $checksum || return 1
  fi
  host ip link set $DEVICE address "$(mac_of "$NODE_NAME")" mtu "$mtu" up || return 1
  # With an address from its own pod range, the host's packets to pods are answered through the tunnel too.
  for range in $ranges; do
    case $range in *:*) flags=nodad ;; *) flags= ;; esac
    host ip address replace "${range%/*}" dev $DEVICE $flags || return 1
  done
}

peer_routes() {
  cat $NODES/* | while IFS='|' read -r peer peer_ranges peer_addresses; do
    [ "$peer" != "$NODE_NAME" ] && [ -n "$peer_addresses" ] || continue
    [ "$MODE" = direct ] || { mac=$(mac_of "$peer") && echo "fdb replace $mac dev $DEVICE dst ${peer_addresses%% *}"; }
    for range in $peer_ranges; do
      if [ "$MODE" = vxlan ]; then
        echo "neighbor replace ${range%/*} lladdr $mac dev $DEVICE nud permanent"
        echo "route replace $range via ${range%/*} dev $DEVICE onlink proto $PROTOCOL"
        continue
      fi
      for via in $peer_addresses; do
        case "$range $via" in *:*' '*:* | *.*' '*.*) echo "route replace $range via $via proto $PROTOCOL" && break ;; esac
      done
    done
  done
}

ensure_routes() {
  peer_routes >/tmp/routes
  for family in -4 -6; do host ip $family route show proto $PROTOCOL 2>/dev/null; done |
    awk 'FILENAME != "-" { wanted[$3]; next } !($1 in wanted) { print "route delete " $1 }' /tmp/routes - >/tmp/stale
  [ "$MODE" = direct ] || grep '^fdb' /tmp/routes | host bridge -force -batch -
  grep -v '^fdb' /tmp/routes | cat - /tmp/stale | host ip -force -batch -
}

# Pods keep their own address inside the cluster, and take the node's on the way out.
ensure_masquerade() {
  if host nft list tables >/dev/null 2>&1; then
    for range in $POD_RANGES; do
      case $range in *:*) family=ip6 ;; *) family=ip ;; esac
      host nft list table $family slipway >/dev/null 2>&1 || host nft -f - <<RULES || return 1
add table $family slipway
add chain $family slipway outbound { type nat hook postrouting priority 101; }
add rule $family slipway outbound $family saddr $range $family daddr != $range masquerade
RULES
    done
  else
    for range in $POD_RANGES; do ensure_rule "$range" nat POSTROUTING -s "$range" ! -d "$range" -j MASQUERADE || return 1; done
  fi
  # Docker, for one, makes the host drop whatever it is asked to forward.
  if host iptables -w -S FORWARD 2>/dev/null | grep -q '^-P FORWARD DROP'; then
    for range in $POD_RANGES; do
      for side in -s -d; do ensure_rule "$range" filter FORWARD $side "$range" -j ACCEPT; done
    done
  fi
}

ensure_rule() {
  case $1 in *:*) program=ip6tables ;; *) program=iptables ;; esac
  table=$2
  shift 2
  set -- "$@" -m comment --comment slipway
  host $program -w -t "$table" -C "$@" 2>/dev/null || host $program -w -t "$table" -A "$@"
}

# A connection to a Service that is opened before kube-proxy has written its rules stays dead, and CoreDNS waits half a
# minute on its first. So a new node takes no pods until the API's Service answers, or for 15 s if it never does.
await_services() {
  deadline=$(($(date +%s) + 15))
  until nc -w 1 "$KUBERNETES_PORT_443_TCP_ADDR" 443 -e true 2>/dev/null || [ "$(date +%s)" -ge $deadline ]; do sleep 0.2; done
}

ensure_cni() {
  [ -e /cni/10-slipway.conflist ] || await_services
  subnets= defaults=
  for range in $ranges; do
    case $range in *:*) default=::/0 ;; *) default=0.0.0.0/0 ;; esac
    subnets="$subnets${subnets:+,}[{\"subnet\":\"$range\"}]" defaults="$defaults${defaults:+,}{\"dst\":\"$default\"}"
  done
  cat >/tmp/cni <<CONFIG
{"cniVersion":"1.0.0","name":"slipway","plugins":[
 {"type":"ptp","mtu":$mtu,"ipam":{"type":"host-local","dataDir":"/run/slipway-ipam","ranges":[$subnets],"routes":[$defaults]}},
 {"type":"portmap","capabilities":{"portMappings":true}}]}
CONFIG
  cmp -s /tmp/cni /cni/10-slipway.conflist || { cp /tmp/cni /cni/.slipway && mv /cni/.slipway /cni/10-slipway.conflist; }
}

converge() {
  [ -f "$NODES/$NODE_NAME" ] || return 1
  IFS='|' read -r name ranges addresses <"$NODES/$NODE_NAME"
  [ -n "$ranges" ] && [ -n "$addresses" ] || { log "waiting for $NODE_NAME to be given a pod range"; return 1; }
  address=${addresses%% *}
  interface=$(host ip -o address show to "$address" | awk '{ print $2; exit }')
  [ -n "$interface" ] || { log "no interface has this node's address $address"; return 1; }
  case $MODE$address in direct*) overhead=0 ;; *:*) overhead=70 ;; *) overhead=50 ;; esac
  mtu=${MTU:-$(($(cat "/sys/class/net/$interface/mtu") - overhead))}
  [ "$MODE" = direct ] || ensure_tunnel || { log "cannot set up $DEVICE on $interface"; return 1; }
  ensure_masquerade || { log "cannot masquerade: the host needs a working nft or iptables"; return 1; }
  ensure_cni || return 1
  ensure_routes || { log "some routes were refused; mode direct needs all nodes on one subnet"; return 1; }
}

trap 'exit 0' TERM
rm -rf $NODES $DIRTY $WAKE $READY
mkdir $NODES && mkfifo $WAKE && exec 3<>$WAKE
follow_nodes &
# Without news it still looks every half minute, and so puts back what something else removed.
pause=30
while :; do
  read -r -t $pause _ <&3
  rm -f $DIRTY
  if converge; then
    [ -e $READY ] || log "$NODE_NAME has $ranges, mode $MODE, MTU $mtu"
    : >$READY
    pause=30
  else
    rm -f $READY
    pause=2
  fi
done
