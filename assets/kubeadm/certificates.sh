# Reads and replaces certificates. Contents come on standard input or through the shell's own printf, so no key shows
# in a process list.
REPLACED=/etc/slipway/replaced

report_file() {
  [ -f "$1" ] || return 0
  echo "$1=$(sed -n '/-----BEGIN CERTIFICATE-----/,/-----END CERTIFICATE-----/p' "$1" | base64 | tr -d '\n')"
}

report_kubeconfig() {
  [ -f "$1" ] || return 0
  sed -n "s|^[ -]*client-certificate-data: *|$1=|p" "$1"
}

# draft PATH: its next content waits beside it, with the same owner and mode. What it holds now is kept.
draft() {
  real=$(readlink -f "$1")
  mkdir -p "$REPLACED${1%/*}"
  if [ -e "$real" ]; then
    cp -L "$real" "$REPLACED$1"
    cp -a "$real" "$real.slipway"
  fi
  cat >"$real.slipway"
  [ -s "$real.slipway" ]
}

# draft_kubeconfig PATH CERTIFICATE KEY, both in base64.
draft_kubeconfig() {
  printf 's|\\(client-%s-data:\\).*|\\1 %s|\n' certificate "$2" key "$3" | sed -f - "$1" | draft "$1"
}

# Servers read a certificate and its key at any moment, so all drafts are put in place in one go.
put_drafts() {
  for path in "$@"; do sync "$(readlink -f "$path").slipway"; done
  for path in "$@"; do
    real=$(readlink -f "$path")
    mv -f "$real.slipway" "$real"
  done
}

# rotate LINK: does what the kubelet does when it has got a new certificate.
rotate() {
  file=${1%current.pem}$(date +%Y-%m-%d-%H-%M-%S).pem
  cat >"$file.slipway"
  sync "$file.slipway"
  mv -f "$file.slipway" "$file"
  ln -sfn "$file" "$1.slipway"
  mv -fT "$1.slipway" "$1"
}
