# Takes a control plane or a member of etcd out of service for good. Needs the functions of stop.sh.

# The processes of those containers in kube-system whose pod's name matches a pattern.
matching_processes() {
  ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.pod.name\"~=\"$1\",labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.cri-containerd.kind\"==container" |
    while read -r id; do
      ctr -n k8s.io tasks list | awk -v id="$id" '$1 == id && $3 == "RUNNING" { print $2 }'
    done
}

# A Node that registers anew gets another range of addresses, so no pod may start before the agent has learnt it.
forget_pod_range() {
  stop_processes 0 $(matching_processes '^slipway-network-')
  rm -f /etc/cni/net.d/10-slipway.conflist
}

# fence FOLDER HOLDERS FLOATING_ADDRESS PORT...: what would start the servers again goes into the folder. etcd's data
# stays. HOLDERS are the static pods, if any, that hold the endpoint's address and are to stop too.
fence() {
  kept=$1 holders=$2 floating=$3
  shift 3
  systemctl stop kubelet 2>/dev/null || ! systemctl -q is-active kubelet
  mkdir -p "$kept"
  # Without its encryption keys, the data that is replaced would be of no use.
  [ ! -d /etc/kubernetes/api-server ] || cp -a /etc/kubernetes/api-server "$kept/"
  for name in etcd kube-apiserver kube-controller-manager kube-scheduler $holders; do
    [ ! -e /etc/kubernetes/manifests/$name.yaml ] || mv /etc/kubernetes/manifests/$name.yaml "$kept/"
  done
  for file in /var/lib/kubelet/config.yaml /etc/kubernetes/kubelet.conf; do [ ! -e $file ] || mv $file "$kept/"; done
  rm -f /etc/slipway/stamps/configured

  # Containers outlive containerd, which alone knows them.
  if systemctl start containerd 2>/dev/null; then
    stop_processes 20 $(for name in $holders; do matching_processes "^$name-"; done)
    stop_processes 0 $(matching_processes '^kube-(apiserver|controller-manager|scheduler)-')
    # It syncs its log before it answers, and would otherwise wait for peers that are stopping too.
    stop_processes 0 $(matching_processes '^etcd-')
    ctr -n k8s.io tasks delete --force slipway-etcd-founder >/dev/null 2>&1 || true
    forget_pod_range
  fi
  if [ -n "$floating" ]; then
    ip -o address show to "$floating" | while read -r _ device _ cidr _; do
      case " ${SSH_CONNECTION:-} " in *" ${cidr%/*} "*) ;; *) ip address delete "$cidr" dev "$device" ;; esac
    done
  fi
  for port in "$@"; do
    if grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$port") [0:]+ 0A " /proc/net/tcp /proc/net/tcp6; then
      echo "Something still listens on port $port." >&2
      exit 1
    fi
  done
}
