# report_keys USER: each file in which sshd looks for that user's keys, as file=CHECKSUM BASE64 PATH.
report_keys() {
  account=$(getent passwd "$1")
  home=$(printf '%s\n' "$account" | cut -d: -f6)
  uid=$(printf '%s\n' "$account" | cut -d: -f3)
  client=${SSH_CONNECTION:-}
  client=${client%% *}
  patterns=$(sshd -T -C "user=$1,host=$client,addr=$client" 2>/dev/null | sed -n 's/^authorizedkeysfile //p')
  set -f
  for pattern in ${patterns:-.ssh/authorized_keys .ssh/authorized_keys2}; do
    path=
    while [ -n "$pattern" ]; do
      case $pattern in
        %h*) path=$path$home pattern=${pattern#??} ;;
        %u*) path=$path$1 pattern=${pattern#??} ;;
        %U*) path=$path$uid pattern=${pattern#??} ;;
        %%*) path=$path% pattern=${pattern#??} ;;
        *) path=$path${pattern%"${pattern#?}"} pattern=${pattern#?} ;;
      esac
    done
    case $path in /*) ;; *) path=$home/$path ;; esac
    [ -f "$path" ] || continue
    content=$(base64 <"$path" | tr -d '\n')
    printf 'file=%s %s %s\n' "$(checksum "$content")" "$content" "$(readlink -f "$path")"
  done
}

checksum() { printf %s "$1" | sha256sum | cut -c-64; }

# replace_keys PATH CHECKSUM BASE64: the copy gives the new file the owner, mode and security label that sshd asks for.
replace_keys() {
  draft=$(mktemp "$1.XXXXXX")
  trap 'rm -f "$draft"' EXIT
  cp -a "$1" "$draft"
  printf %s "$3" | base64 -d >"$draft"
  sync "$draft"
  [ "$(checksum "$(base64 <"$1" | tr -d '\n')")" = "$2" ] || exit 75
  mv -f "$draft" "$1"
}
