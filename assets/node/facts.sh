# Reports what a machine is and what it holds, as key=value lines. Changes nothing.
set +e
say() { printf '%s=%s\n' "$1" "$2"; }
each() { while IFS= read -r line; do say "$1" "$line"; done; }

say hostname "$(uname -n)"
say kernel "$(uname -r)"
say machine "$(uname -m)"
say machineId "$(cat /etc/machine-id 2>/dev/null)"
[ ! -r /etc/os-release ] || (set +u; . /etc/os-release; say os "$ID"; say osLike "$ID_LIKE"; say osVersion "$VERSION_ID")
say container "$(systemd-detect-virt --container 2>/dev/null)"
say nft "$(nft --version 2>/dev/null | awk '{ print substr($2, 2) }')"
say cgroupFs "$(stat -f -c %T /sys/fs/cgroup)"
sed -n 's/^CapBnd:[[:space:]]*/capabilities=/p' /proc/self/status
ip -o address show scope global 2>/dev/null | awk '{ print "address=" $2 " " $4 }'
for file in /etc/slipway/resolv.conf /run/systemd/resolve/resolv.conf; do [ ! -f $file ] || say resolvConf $file; done

for file in /etc/slipway/stamps/*; do [ ! -f "$file" ] || say stamp "${file##*/} $(cat "$file")"; done
for file in /etc/kubernetes/kubelet.conf /etc/kubernetes/manifests/etcd.yaml /var/lib/etcd/member/wal; do
  [ ! -e $file ] || say present $file
done
systemctl is-active containerd kubelet 2>/dev/null | each active

# A containerd is the host's own when it came with a unit that Slipway did not write.
if ! grep -qxF /usr/local/bin/containerd /etc/slipway/written 2>/dev/null && command -v containerd >/dev/null &&
  command -v ctr >/dev/null && systemctl cat containerd >/dev/null 2>&1; then
  say ownContainerd "$(containerd --version | awk '{ print $3 }')"
fi
true
