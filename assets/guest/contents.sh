# Reports what a machine that has just been made holds, as key=value lines. Changes nothing.
set +e
say() { printf '%s=%s\n' "$1" "$2"; }

if [ ! -e /run/cloud-init/result.json ] && systemctl list-jobs --no-legend 2>/dev/null | grep -q ' cloud-[-a-z]*\.service'; then
  say busy cloud-init
  exit 0
fi
say cloudInit "$(sed -n 's/.*Cloud-init v\. \([^ ]*\) .*/\1/p' /var/log/cloud-init.log 2>/dev/null | tail -n 1)"
say result "$(tr -d '\n' 2>/dev/null </run/cloud-init/result.json)"
for program in /usr/bin/kubelet /usr/sbin/kubelet /opt/bin/kubelet; do
  [ ! -x $program ] || [ -L $program ] || say kubelet "$($program --version 2>/dev/null | awk '{ print $2 }')"
done
for file in /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt /var/lib/etcd/member /etc/slipway/stamps/cluster; do
  [ ! -e $file ] || say remains $file
done
for program in ip flock mount timeout nsenter sha256sum base64 awk; do
  command -v $program >/dev/null || say lacks $program
done
command -v nft >/dev/null || command -v iptables >/dev/null || say lacks 'nft (or iptables)'
true
