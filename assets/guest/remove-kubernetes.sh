# Takes the Kubernetes that an image came with off a machine that has never been a node.
systemctl disable --now kubelet 2>/dev/null || true
# The package manager may be busy with the first updates. The files go either way.
for package in kubeadm kubectl kubelet; do
  if dpkg -s $package >/dev/null 2>&1; then dpkg --purge --force-depends --force-hold $package >&2 || true; fi
  if rpm -q $package >/dev/null 2>&1; then rpm -e --nodeps $package >&2 || true; fi
  for folder in /usr/bin /usr/sbin /opt/bin; do [ -L $folder/$package ] || rm -f $folder/$package; done
done
rm -rf /etc/systemd/system/kubelet.service.d /usr/lib/systemd/system/kubelet.service.d /lib/systemd/system/kubelet.service.d
rm -f /etc/systemd/system/kubelet.service /usr/lib/systemd/system/kubelet.service /etc/default/kubelet /etc/sysconfig/kubelet
systemctl daemon-reload
