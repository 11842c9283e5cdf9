# Reports what diagnosis reads of a machine, as key=value lines. It changes nothing and prints no private key.
# PEERS, the other machines' addresses, comes from the caller. Whatever could hang has a time limit.
set +eu
exec 2>/dev/null
export TZ=UTC
say() { printf '%s=%s\n' "$1" "$2"; }
each() { key=$1 awk '{ print ENVIRON["key"] "=" substr($0, 1, 1600) }'; }
has() { command -v "$1" >/dev/null; }
# files KEY PATH...: each line under KEY:PATH, and each path under KEY.
files() {
  key=$1
  shift
  for path; do
    shift
    [ ! -f "$path" ] || { say "$key" "$path" && set -- "$@" "$path"; }
  done
  [ $# = 0 ] || key=$key awk 'FNR <= 400 { print ENVIRON["key"] ":" FILENAME "=" substr($0, 1, 1600) }' "$@"
}
# A proxy's address may hold a password.
no_logins() { sed -E 's#^([^=]*=)([a-zA-Z0-9]+://)?.*@#\1\2#'; }
# So may any header that the runtime sends to a registry.
no_headers() { awk '/^[ \t]*\[/ { skip = /\.headers?\]/ } !skip && !/headers?(\.[^=]*)? *=/'; }

system() {
  say hostname "$(uname -n)"
  say kernel "$(uname -r)"
  say machineId "$(cat /etc/machine-id)"
  say productUuid "$(cat /sys/class/dmi/id/product_uuid)"
  say container "$(systemd-detect-virt --container)"
  awk '{ print "uptime=" $1 }' /proc/uptime
  awk '/^Mem(Total|Available):/ { print "memory=" $2 }' /proc/meminfo
  awk 'NR > 1 { print "swap=" $0 }' /proc/swaps
  for path in / /var/lib/kubelet /var/lib/containerd /var/lib/etcd /var/log /run; do
    [ ! -d $path ] || say disk "$path $(timeout 1 stat -f -c '%S %a %b %d %c' $path) $(findmnt -rno TARGET,OPTIONS -T $path | tail -n 1)"
  done
  link=$(ip -o route show default | sed -n 's/.* dev \([^ ]*\).*/\1/p;q')
  (cd /proc/sys && grep -sH '' net/ipv4/ip_* net/ipv4/tcp_timestamps net/ipv4/tcp_mtu_probing net/ipv4/conf/all/* \
    "net/ipv4/conf/$link"/* net/ipv4/conf/default/rp_filter net/ipv6/conf/all/forwarding net/ipv6/conf/all/disable_ipv6 \
    net/bridge/bridge-nf-call-ip* net/core/somaxconn net/netfilter/nf_conntrack_max net/netfilter/nf_conntrack_count \
    fs/inotify/max_user_* fs/file-max kernel/pid_max vm/overcommit_memory vm/max_map_count) | each sysctl
  for module in br_netfilter overlay vxlan nf_conntrack; do
    if [ -d /sys/module/$module ] || grep -qw $module /proc/filesystems ||
      { [ $module = br_netfilter ] && [ -d /proc/sys/net/bridge ]; }; then
      say module "$module yes"
    else say module "$module no"; fi
  done
  for program in conntrack iptables nft ip mount runc containerd containerd-shim-runc-v2 kubelet kubeadm; do
    if [ -x "$(command -v $program)" ]; then say program "$program yes"; else say program "$program no"; fi
  done
  timeout 2 ls -ln /proc/[0-9]*/fd/ | awk '$3 == 0 && /anon_inode:inotify/ { n++ } END { print "inotify=" n + 0 }'
  for path in /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/pki/ca.crt \
    /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/pki/kubelet-client-current.pem \
    /var/lib/kubelet/pki/kubelet-server-current.pem /var/lib/etcd/member; do
    if [ -e $path ]; then say exists "$path yes"; else say exists "$path no"; fi
  done
  files file /etc/hosts /run/cloud-init/result.json
  tail -n 60 /run/cloud-init/ds-identify.log | each dsIdentify
  tail -n 60 /var/log/cloud-init-output.log | each cloudInitOutput
}

units() {
  failed=$(timeout 2 systemctl list-units --failed --type=service,mount --plain --no-legend | awk 'NR <= 8 { print $1 }')
  timeout 2 systemctl show -p Id,ActiveState,SubState,LoadState,Result,NRestarts,ExecMainStatus,StateChangeTimestamp \
    -p MemoryMax,TasksMax,CPUQuotaPerSecUSec,LimitNOFILE -- kubelet containerd $failed | each unit
  for unit in kubelet containerd $failed; do
    case $unit in kubelet) lines=200 ;; containerd) lines=100 ;; *) lines=20 ;; esac
    say journal "$unit"
    timeout 2 journalctl -q -u "$unit" -n $lines -o short-iso --no-hostname --no-pager | each "journal:$unit"
  done
  say journal kernel
  timeout 2 journalctl -q -k -p warning -n 40 -o short-iso --no-hostname --no-pager | each journal:kernel
  cat /proc/[0-9]*/stat | awk '$2 ~ /^\((kubelet|containerd|kube-apiserver|kube-controller|kube-scheduler|kube-proxy|etcd|coredns)\)$/ {
    print $1, substr($2, 2, length($2) - 2), $3 }' | while read -r pid name state; do
    say process "$name $state"
    tr '\0' '\n' <"/proc/$pid/environ" | grep -iE '^(https?|no)_proxy=' | no_logins | each "proxy:$name"
    [ "$name" != kubelet ] || tr '\0' '\n' <"/proc/$pid/cmdline" | each kubeletArgument
  done
}

network() {
  say links "$(ip -j -d -s address)"
  for family in -4 -6; do ip $family route | head -n 2000 | each route; done
  ip rule | each routingRule
  for peer in $PEERS; do say routeTo "$peer $(ip -o route get "$peer" 2>&1)"; done
  ip neighbour | head -n 300 | each neighbour
  ss -Hlntup | head -n 300 | each listener
  if has nft; then
    say firewall nft
    timeout 2 nft list tables | while read -r _ family table; do
      say nftTable "$family $table"
      [ "$table" = kube-proxy ] || timeout 2 nft list table "$family" "$table"  |
        awk '$1 == "chain" && $2 ~ /^KUBE-/ { skip = 1 } !skip && NF; $1 == "}" { skip = 0 }' | head -n 500 | each nft
    done
  fi
  if has iptables-save; then
    say firewall iptables
    { timeout 2 iptables-save; ! grep -qs . /proc/net/ip_tables_names || timeout 2 iptables-legacy-save; } |
      grep -vE '^#|KUBE-' | head -n 500 | each iptables
  fi
  for path in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
    [ ! -f "$path" ] || { say "modified:$path" "$(stat -c %Y "$path")" && files cni "$path"; }
  done
  for path in /opt/cni/bin/*; do [ ! -x "$path" ] || say cniPlugin "${path##*/}"; done
}

# A call of the runtime's gRPC service with an empty request, which needs no crictl.
cri() {
  say "cri:$1" "$(printf '\0\0\0\0\0' | curl -isS -m 2 --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock \
    -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- \
    "http://localhost/runtime.v1.RuntimeService/$1" 2>&1 | base64 -w 0)"
}

runtime() {
  has containerd || return
  if config=$(timeout 3 containerd config dump 2>&1); then
    printf '%s\n' "$config" | grep -vE '^ *(password|auth|identitytoken) =' | no_headers | each containerd
  else say containerdError "$(printf '%s' "$config" | tail -n 3 | tr '\n' ' ')"; fi
  for path in /etc/containerd/certs.d/*/hosts.toml; do
    [ ! -f "$path" ] || { say registry "$path" && no_headers <"$path" | each "registry:$path"; }
  done
  ! has curl || cri Status
  [ -S /run/containerd/containerd.sock ] || return
  plugins=$(timeout 2 ctr plugins list) || return
  printf '%s\n' "$plugins" | awk '$NF == "error" { print "failedPlugin=" $1 "." $2 }'
  ! has curl || { cri Version && cri ListContainers; }
  images=$(timeout 2 ctr -n k8s.io images list -q) || return
  say images listed
  printf '%s\n' "$images" | grep -v '^sha256:' | head -n 300 | each image
}

kubernetes() {
  files manifest /etc/kubernetes/manifests/*
  files kubeletConfig /var/lib/kubelet/config.yaml
  sed -n 's/^ *server: /server=/p' /etc/kubernetes/kubelet.conf
  ! has curl || say healthz "$(curl -sS -m 2 http://127.0.0.1:10248/healthz 2>&1 | tr '\n' ' ')"
  resolver=$(sed -n 's/^resolvConf: *//p' /var/lib/kubelet/config.yaml | tr -d '"')
  files resolver "${resolver:-/etc/resolv.conf}"
  for folder in /var/log/pods/kube-system_*/*; do
    case $folder in *_slipway-probe-*) continue ;; esac
    for log in $(ls -t "$folder"/*.log | head -n 2); do
      say log "$log"
      tail -n 400 "$log" | each "log:$log"
    done
  done
}

# Only the first certificate of each is printed.
pem='FNR == 1 { seen = 0 } /END CERTIFICATE/ { if (on) print ""; on = 0 } on { printf "%s", $0 }
  /BEGIN CERTIFICATE/ && !seen++ { on = 1; printf "certificate=%s ", name ? name : FILENAME }'
certificates() {
  pki=/etc/kubernetes/pki
  for path in $pki/*.crt $pki/etcd/*.crt /var/lib/kubelet/pki/kubelet-*-current.pem; do
    [ ! -f "$path" ] || set -- "$@" "$path"
  done
  [ $# = 0 ] || awk "$pem" "$@"
  grep -H client-certificate-data: /etc/kubernetes/*.conf | sed 's/^\([^:]*\):.*: */kubeconfigCertificate=\1 /'
  has openssl || return
  for port in $(ss -Hlnt | awk '$4 ~ /:(6443|2379|10250)$/ { sub(/.*:/, "", $4); print $4 }' | sort -u); do
    login=
    [ "$port" != 2379 ] || login="-cert $pki/etcd/healthcheck-client.crt -key $pki/etcd/healthcheck-client.key"
    timeout 1 openssl s_client -no-CAfile -connect "127.0.0.1:$port" $login | awk -v name="served:$port" "$pem"
  done
}

say clock "$(date +%s.%N)"
system
units
network
runtime
kubernetes
certificates
say clock "$(date +%s.%N)"
