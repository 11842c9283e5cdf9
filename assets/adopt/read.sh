# Reports how kubeadm has set a machine up, as key=value lines. Changes nothing.
set +e
show() { [ ! -f "$2" ] || printf 'file=%s %s\n' "$1" "$(base64 -w0 <"$2")"; }

for name in kube-apiserver kube-controller-manager kube-scheduler etcd; do show $name /etc/kubernetes/manifests/$name.yaml; done
for name in ca.crt ca.key etcd/ca.crt etcd/ca.key front-proxy-ca.crt front-proxy-ca.key sa.key sa.pub apiserver.crt; do
  show $name /etc/kubernetes/pki/$name
done
show encryption /etc/kubernetes/api-server/encryption.json
show record /etc/slipway/record.json
for file in /etc/kubernetes/manifests/*; do [ ! -f "$file" ] || echo "manifest=${file##*/}"; done

pid=$(systemctl show -p MainPID --value kubelet 2>/dev/null)
if [ "${pid:-0}" != 0 ]; then
  show kubelet-command "/proc/$pid/cmdline"
  config=$(tr '\0' '\n' <"/proc/$pid/cmdline" | awk 'next_one { path = $0 } { next_one = $0 == "--config" } sub(/^--config=/, "") { path = $0 } END { print path }')
  show kubelet-config "$config"
fi
for file in $(systemctl show -p DropInPaths --value kubelet 2>/dev/null); do
  ! grep -qs '^[[:space:]]*ExecStart[[:space:]]*=' "$file" || echo "commandDropIn=$file"
done

timeout 5 ctr version >/dev/null 2>&1 && echo ctr=yes
grep -lsE '^[^#]*(registry\.(mirrors|configs)\.|runtimes\."?[^r"])' /etc/containerd/config.toml | sed 's/^/runtimeSetting=/'
find /etc/containerd/certs.d -name hosts.toml 2>/dev/null | sed 's/^/runtimeSetting=/'
grep -lsi '_proxy=' /etc/systemd/system/containerd.service.d/*.conf | sed 's/^/runtimeSetting=/'
true
