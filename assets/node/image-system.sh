# Makes Debian's systemd fit a container: nothing that touches the computer's kernel, devices or consoles may start.
umask 022
for unit in systemd-udevd.service systemd-sysctl.service systemd-modules-load.service systemd-binfmt.service \
  proc-sys-fs-binfmt_misc.automount systemd-pstore.service systemd-random-seed.service systemd-logind.service \
  systemd-timesyncd.service systemd-firstboot.service systemd-remount-fs.service kmod-static-nodes.service modprobe@.service \
  getty.target getty-static.service console-getty.service dev-hugepages.mount sys-fs-fuse-connections.mount \
  sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount fstrim.timer apt-daily.timer \
  apt-daily-upgrade.timer haproxy.service nftables.service; do
  ln -sf /dev/null "/etc/systemd/system/$unit"
done
mkdir -p /etc/systemd/journald.conf.d
printf '[Journal]\nReadKMsg=no\nAudit=\nSystemMaxUse=200M\n' >/etc/systemd/journald.conf.d/node.conf
: >/etc/machine-id
rm -f /var/lib/dbus/machine-id
touch /etc/.updated /var/.updated
# /var is a volume, into which the engine copies the image's files one by one for each node.
mv /var/lib/dpkg /usr/lib/dpkg-database
ln -s /usr/lib/dpkg-database /var/lib/dpkg
