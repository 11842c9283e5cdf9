# Installs the distribution's updates, asking nothing and keeping edited configuration files.
if command -v apt-get >/dev/null; then
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
  dpkg --force-confold --configure -a || true
  apt-get -q --error-on=any update &&
    apt-get -qy -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold --with-new-pkgs upgrade
elif command -v dnf >/dev/null; then
  dnf -y upgrade
else
  echo 'It has neither apt-get nor dnf. Give the command with --command.' >&2
  exit 1
fi
