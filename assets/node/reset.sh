# Takes a cluster off a host. Every part can be repeated, and the stamp that permits it goes last.
# Settings: CLUSTER, FLOATING, SLIPWAY, WRITTEN, ORIGINALS.
[ -f "$SLIPWAY/stamps/cluster" ] || { echo outcome=unclaimed; exit 0; }
[ "$(cat "$SLIPWAY/stamps/cluster")" = "$CLUSTER" ] || { echo outcome=foreign; exit 0; }

has() { command -v "$1" >/dev/null; }
try() { "$@" >/dev/null 2>&1 || true; }
wrote() { grep -qxF -- "$1" "$WRITTEN" 2>/dev/null; }

# Mount points strictly below a folder, outermost first, with the kernel's octal escapes in the form that printf reads.
mounts_below() {
  FOLDER="$1/" awk '{ plain = $5; gsub(/\\040/, " ", plain) }
    index(plain, ENVIRON["FOLDER"]) == 1 { print $5 }' /proc/self/mountinfo | sort | sed 's/\\/\\0/g'
}

# Empties a folder, and removes it unless it is a link or a disk of its own. What is mounted in it is only detached.
wipe() {
  [ -d "$1" ] || return 0
  real=$(readlink -f "$1")
  for _ in 1 2 3 4 5; do
    mounts_below "$real" | while IFS= read -r point; do
      point=$(printf %b "$point")
      # Were it still shared, the mounts inside a volume would also be detached at the volume's source.
      try mount --no-canonicalize --make-rprivate "$point"
      try umount --no-canonicalize --lazy "$point"
    done
    left=$(mounts_below "$real")
    [ -n "$left" ] || break
  done
  [ -z "$left" ] || { printf 'Still mounted, so %s was not removed:\n%b\n' "$1" "$left" >&2; exit 1; }
  find "$real" -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf --one-file-system -- {} +
  try rmdir "$1"
}

stop_units() {
  own_units=$(systemctl list-unit-files --no-legend 'slipway-*' | awk '{ print $1 }')
  systemctl stop 'slipway-*'
  for unit in $own_units kubelet.service; do try systemctl disable --no-reload "$unit"; done
  systemctl stop kubelet 2>/dev/null || ! systemctl -q is-active kubelet
  if $our_runtime; then
    try systemctl disable --no-reload containerd
    systemctl stop containerd 2>/dev/null || ! systemctl -q is-active containerd
  fi
}

# The shims of a containerd namespace, and all that descends from them.
shim_processes() {
  shims=$(grep -laP "^[^\\x00]*containerd-shim[^\\x00]*\\x00-namespace\\x00$1\\x00" /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3)
  [ -n "$shims" ] || return 0
  cat /proc/[0-9]*/stat 2>/dev/null | SHIMS=$shims awk '
    { pid = $1; sub(/.*\) /, ""); parent[pid] = $2 }
    END {
      count = split(ENVIRON["SHIMS"], list, "\n")
      for (i = 1; i <= count; i++) shim[list[i]]
      for (pid in parent) for (up = pid; up > 1; up = (up in parent) ? parent[up] : 0) if (up in shim) { print pid; break }
    }'
}

# Goes around containerd, which may be the very thing that is broken.
kill_containers() {
  if $our_runtime; then folders='*' pattern='[^\x00]+'; else folders=k8s.io pattern='k8s\.io'; fi
  for state in /run/containerd/runc/$folders/*; do
    [ ! -d "$state" ] || try runc --root "${state%/*}" delete --force "${state##*/}" &
  done
  wait
  for _ in $(seq 100); do
    pids=$(shim_processes "$pattern")
    [ -n "$pids" ] || return 0
    try kill -KILL $pids
    sleep 0.1
  done
  echo "These processes of containers do not end:" $pids >&2
  exit 1
}

# Deletes single rules and chains, so that those of others are never rewritten.
clear_iptables() {
  has "$1-save" || return 0
  "$1-save" 2>/dev/null | awk '
    /^\*/ { table = $0; rules = flushes = removals = "" }
    /^:KUBE-/ { chain = substr($1, 2); flushes = flushes "-F " chain "\n"; removals = removals "-X " chain "\n" }
    /^-A / && $2 !~ /^KUBE-/ && / -[jg] KUBE-|--comment ("[^"]*(\\")?)?slipway/ { rules = rules "-D" substr($0, 3) "\n" }
    /^COMMIT/ && (rules flushes) != "" { printf "%s\n%s%s%sCOMMIT\n", table, rules, flushes, removals }' >/run/slipway-rules
  [ ! -s /run/slipway-rules ] || "$1-restore" --noflush </run/slipway-rules
}

clear_nftables() {
  has nft || return 0
  # kube-proxy brings its own iptables, so its chains can be there even on a host that has none.
  nft --handle list ruleset 2>/dev/null | awk '
    $1 == "table" { table = $2 " " $3; ours = $3 ~ /^(slipway|kube-proxy$)/; if (ours) tables = tables "delete table " table "\n" }
    ours { next }
    $1 == "chain" { chain = $2 }
    $1 == "chain" && chain ~ /^KUBE-/ { flushes = flushes "flush chain " table " " chain "\n"; removals = removals "delete chain " table " " chain "\n" }
    chain !~ /^KUBE-/ && /(jump|goto) KUBE-/ { print "delete rule", table, chain, "handle", $NF }
    END { printf "%s%s%s", flushes, removals, tables }' >/run/slipway-rules
  [ ! -s /run/slipway-rules ] || nft -f /run/slipway-rules
}

clear_network() {
  for namespace in /run/netns/cni-*; do
    [ ! -e "$namespace" ] || [ -n "$(ip netns pids "${namespace##*/}" 2>/dev/null)" ] || try ip netns delete "${namespace##*/}"
  done
  for device in slipway.vxlan flannel.1 flannel-v6.1 vxlan.calico cilium_host cilium_vxlan; do try ip link delete $device; done
  for family in -4 -6; do try ip $family route flush proto 177; done
  for program in iptables ip6tables iptables-legacy ip6tables-legacy; do clear_iptables $program; done
  clear_nftables
  # An address by which the host is reached is its own, whatever the spec says.
  if [ -n "$FLOATING" ]; then
    ip -o address show to "$FLOATING" | while read -r _ device _ cidr _; do
      case " ${SSH_CONNECTION:-} " in *" ${cidr%/*} "*) ;; *) ip address delete "$cidr" dev "$device" ;; esac
    done
  fi
  for name in slipway calico canal cilium flannel antrea; do rm -f /etc/cni/net.d/*$name* /etc/cni/net.d/.$name; done
}

restore_files() {
  [ -f "$WRITTEN" ] || return 0
  while IFS= read -r path; do
    case $path in /?*) ;; *) continue ;; esac
    folder=${path%/*} original=$ORIGINALS$path
    rm -f -- "$folder"/.*.slipway
    if [ -d "$original" ] && [ ! -L "$original" ]; then
      cp -aT -- "$original" "$path"
    elif [ -e "$original" ] || [ -L "$original" ]; then
      (umask 022; mkdir -p -- "$folder/")
      cp -a -- "$original" "$folder/.original.slipway"
      mv -fT -- "$folder/.original.slipway" "$path"
    elif [ -d "$path" ] && [ ! -L "$path" ]; then
      try rmdir -- "$path"
    else
      rm -f -- "$path"
      case $folder in /opt/cni/* | /opt/slipway/* | /etc/containerd/* | /etc/systemd/system/*.d) try rmdir -- "$folder" ;; esac
    fi
  done <"$WRITTEN"
}

# Its images and its other namespaces stay. The restart makes it read its old configuration and forget the pods.
release_host_runtime() {
  systemctl start containerd
  for kind in tasks containers; do
    force=; [ $kind = containers ] || force=--force
    ctr -n k8s.io $kind list --quiet | xargs -r ctr -n k8s.io $kind delete $force >/dev/null 2>&1 || true
  done
  for sandbox in $(ctr -n k8s.io sandboxes list 2>/dev/null | awk 'NR > 1 { print $1 }'); do
    try ctr -n k8s.io sandboxes remove --force "$sandbox"
  done
  left=$(ctr -n k8s.io containers list --quiet)
  [ -z "$left" ] || { echo "containerd does not delete these containers:" $left >&2; exit 1; }
  for part in sandboxes containers; do wipe /var/lib/containerd/io.containerd.grpc.v1.cri/$part; done
  systemctl restart containerd
}

our_runtime=false
if wrote /usr/local/bin/containerd || wrote /etc/systemd/system/containerd.service; then our_runtime=true; fi

find "$SLIPWAY/stamps" -type f ! -name cluster ! -name adopted -delete
if [ -f "$SLIPWAY/undo.sh" ]; then
  sh "$SLIPWAY/undo.sh" >&2 9>&- || { echo "$SLIPWAY/undo.sh failed. Mend it, or remove it to keep those settings." >&2; exit 1; }
  rm -f "$SLIPWAY/undo.sh"
fi
stop_units
kill_containers
clear_network
for folder in /run/containerd/io.containerd.runtime.v2.task/k8s.io /run/containerd/io.containerd.grpc.v1.cri \
  /var/lib/kubelet /var/lib/etcd /var/lib/cni /etc/kubernetes /var/log/pods /var/log/containers /run/slipway-ipam; do
  wipe $folder
done
try systemctl stop kubepods.slice
try find /sys/fs/cgroup/kubepods* /sys/fs/cgroup/*/kubepods* -depth -type d -delete

restore_files
rm -rf /etc/systemd/system/slipway-* /run/slipway-rules /run/slipway-etcd-founder.log
systemctl daemon-reload
try systemctl reset-failed kubelet containerd 'slipway-*'
hash -r
if ! has containerd; then
  if $our_runtime; then for folder in /run/containerd /var/lib/containerd /opt/containerd; do wipe $folder; done; fi
elif ! $our_runtime && { wrote /etc/containerd/config.toml || [ -f "$SLIPWAY/stamps/adopted" ]; }; then
  release_host_runtime
fi
try rmdir /opt/cni/bin /opt/cni /opt/slipway /etc/containerd/certs.d
# A running containerd watches its CNI folder, and would not notice a new one.
has containerd || try rmdir /etc/cni/net.d /etc/cni /etc/containerd
try find /usr/libexec/kubernetes -depth -type d -empty -delete

# The list goes before the originals: with them gone, it would name the host's own files for removal.
rm -f "$WRITTEN"
find "$SLIPWAY" -mindepth 1 -maxdepth 1 ! -name stamps -exec rm -rf --one-file-system -- {} +
rm -rf "$SLIPWAY"
echo outcome=reset
