# Functions that set a host up for Kubernetes. Each can be repeated. They need `put`.
UNDO=/etc/slipway/undo.sh

# undo KEY COMMAND notes how to take back a change, before it is made. The first note for a key stands; the newest runs first.
undo() {
  if sed 's/.* # //' $UNDO 2>/dev/null | grep -qxF -- "$1"; then return; fi
  { echo 'set +e'; printf '%s # %s\n' "$2" "$1"; if [ -f $UNDO ]; then sed 1d $UNDO; else echo true; fi; } >$UNDO.new
  mv $UNDO.new $UNDO
}

is_active() { systemctl -q is-active "$1" 2>/dev/null; }

# load_modules 'NEEDED...' 'OPTIONAL...'
load_modules() {
  loaded=
  for module in $1; do
    [ -d "/sys/module/$module" ] || modprobe "$module"
    loaded="$loaded $module"
  done
  for module in $2; do
    if modprobe -q "$module"; then loaded="$loaded $module"; fi
  done
  printf '%s\n' $loaded | put /etc/modules-load.d/slipway.conf 0644 root:root
}

# Keys are paths under /proc/sys, because an interface's name may hold a dot.
SYSCTLS=
set_sysctl() {
  [ -e "/proc/sys/$1" ] || return 0
  SYSCTLS="$SYSCTLS $1=$2"
  was=$(cat "/proc/sys/$1")
  [ "$was" != "$2" ] || return 0
  undo "$1" "echo $was >'/proc/sys/$1'"
  echo "$2" >"/proc/sys/$1"
}

raise_sysctl() {
  was=$(cat "/proc/sys/$1")
  set_sysctl "$1" $((was > $2 ? was : $2))
}

# A host that forwards ignores router advertisements, and so loses its default route, unless accept_ra is 2.
# Pods' interfaces are left out: a pod must not become the host's router.
keep_router_advertisements() {
  for name in $({
    ip -o address show to "$1" | awk '{ print $2 }'
    ip -6 route show default | sed -n 's/.* dev \([^ ]*\).*/\1/p'
  } | sort -u); do
    [ "$(cat "/proc/sys/net/ipv6/conf/$name/accept_ra")" = 0 ] || set_sysctl "net/ipv6/conf/$name/accept_ra" 2
  done
}

# The name sorts after 99-sysctl.conf, where hardened images turn forwarding off.
keep_sysctls() { printf '%s\n' $SYSCTLS | put /etc/sysctl.d/99-zz-slipway.conf 0644 root:root; }

# systemd-sysctl would also apply host-wide settings, so containers often mask it.
keep_sysctls_in_container() {
  for pair in $SYSCTLS; do echo "w /proc/sys/${pair%=*} - - - - ${pair##*=}"; done |
    put /etc/tmpfiles.d/slipway.conf 0644 root:root
}

mask_unit() {
  case $(systemctl is-enabled "$1" 2>/dev/null) in masked*) return ;; esac
  if [ -f "/etc/systemd/system/$1" ]; then
    # A mask would have to take the place of the administrator's file.
    undo "$1" "systemctl -q enable '$1'; systemctl start '$1'"
    systemctl -q disable "$1"
  else
    undo "$1" "systemctl -q unmask '$1'; systemctl start '$1'"
    systemctl -q mask "$1"
  fi
}

# fstab is edited line by line, since putting back a copy of it would lose the disks that were added meanwhile.
swap_off() {
  for unit in zramswap.service zram-config.service dphys-swapfile.service; do
    [ "$(systemctl is-enabled $unit 2>/dev/null)" != enabled ] || mask_unit $unit
  done
  for file in /etc/systemd/system/*.swap; do
    [ "$(systemctl is-enabled "${file##*/}" 2>/dev/null)" != enabled ] || mask_unit "${file##*/}"
  done
  # Generators hang zram devices and discovered partitions on this target.
  mask_unit swap.target
  entry='^[[:space:]]*[^#[:space:]][^[:space:]]*[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)'
  if grep -qE "$entry" /etc/fstab 2>/dev/null; then
    undo fstab "sed -i --follow-symlinks 's/^#slipway#//' /etc/fstab; systemctl daemon-reload; swapon -a"
    sed -i --follow-symlinks -E "/$entry/s/^/#slipway#/" /etc/fstab
  fi
  [ -z "$(sed 1d /proc/swaps 2>/dev/null)" ] || swapoff -a
}

selinux_permissive() {
  if grep -q '^SELINUX=enforcing' /etc/selinux/config 2>/dev/null; then
    undo selinux-config "sed -i 's/^SELINUX=permissive/SELINUX=enforcing/' /etc/selinux/config"
    sed -i 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config
  fi
  if [ "$(cat /sys/fs/selinux/enforce 2>/dev/null)" = 1 ]; then
    undo selinux 'setenforce 1'
    setenforce 0
  fi
}

# once_for VERSION COMMAND...: a reload drops a firewall's runtime-only rules, so it is not repeated without need.
once_for() {
  [ "$(cat /etc/slipway/firewall.applied 2>/dev/null)" != "$2 $1" ] || return 0
  version=$1
  shift
  "$@"
  echo "$1 $version" >/etc/slipway/firewall.applied
}

# open_firewalld ADDRESS, once the service, the zone and the policy have been written.
open_firewalld() {
  name=$(ip -o address show to "$1" | awk '{ print $2; exit }')
  zone=$(firewall-cmd --get-zone-of-interface="$name" 2>/dev/null) || zone=$(firewall-cmd --get-default-zone)
  undo firewalld "(cd /etc/firewalld; rm -f policies/slipway-to-pods.xml zones/slipway-pods.xml services/slipway.xml); firewall-cmd -q --reload; rm -f /etc/slipway/firewall.applied"
  undo "zone $zone" "sed -i '/<service name=\"slipway\"/d' '/etc/firewalld/zones/$zone.xml'"
  firewall-offline-cmd --zone="$zone" --add-service=slipway >&2
  firewall-cmd --reload >&2
}

# open_ufw RULE...: a rule that the administrator already has stays theirs.
open_ufw() {
  undo ufw 'rm -f /etc/slipway/firewall.applied'
  for rule; do
    case $rule in
      vrrp)
        # Before 0.36.2 ufw's commands do not know this protocol.
        undo vrrp "sed -i '/--comment slipway/d' /etc/ufw/before.rules /etc/ufw/before6.rules; ufw reload"
        sed -i -E '/--comment slipway/d; s/^:(ufw6?-before-input) .*/&\n-A \1 -p 112 -m comment --comment slipway -j ACCEPT/' \
          /etc/ufw/before.rules /etc/ufw/before6.rules
        ufw reload >&2
        ;;
      *)
        case $rule in route*) removal="route delete ${rule#route }" ;; *) removal="delete $rule" ;; esac
        answer=$(ufw $rule)
        case $answer in *'Rule added'*) undo "ufw $rule" "ufw $removal" ;; esac
        ;;
    esac
  done
}

ufw_is_active() { grep -qi '^ENABLED=yes' /etc/ufw/ufw.conf 2>/dev/null && command -v ufw >/dev/null; }
