# The processes of the named static pods' containers.
pod_processes() {
  for pod in "$@"; do
    ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.pod.name\"==\"$pod\",labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.cri-containerd.kind\"==container"
  done | while read -r id; do
    ctr -n k8s.io tasks list | awk -v id="$id" '$1 == id && $3 == "RUNNING" { print $2 }'
  done
}

any_alive() {
  for process in "$@"; do [ ! -d "/proc/$process" ] || return 0; done
  return 1
}

# stop_processes TENTHS PID...: asks them to end, and kills those that have not after so many tenths of a second.
stop_processes() {
  patience=$1
  shift
  [ $# -gt 0 ] || return 0
  kill -TERM "$@" 2>/dev/null || true
  waited=0
  while any_alive "$@"; do
    [ $waited -ne "$patience" ] || kill -KILL "$@" 2>/dev/null || true
    [ $waited -lt $((patience + 200)) ] || { echo "These processes do not end: $*" >&2; exit 1; }
    waited=$((waited + 1))
    sleep 0.1
  done
}

stop_pods() {
  tenths=$1
  shift
  stop_processes "$tenths" $(pod_processes "$@")
}
