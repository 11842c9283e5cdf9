# The way back from a change of a machine. While $PREVIOUS exists, the change counts as unfinished.
PREVIOUS=/etc/slipway/previous

# Copies files and folders, and notes those that do not exist yet. After an interruption the first backup stands.
back_up() {
  if [ -d $PREVIOUS ]; then echo resumed=yes; return; fi
  rm -rf $PREVIOUS.new
  mkdir -p $PREVIOUS.new/files
  : >$PREVIOUS.new/absent
  : >$PREVIOUS.new/programs
  for path in "$@"; do
    if [ -e "$path" ]; then cp -a --parents -- "$path" $PREVIOUS.new/files; else printf '%s\n' "$path" >>$PREVIOUS.new/absent; fi
  done
  mv $PREVIOUS.new $PREVIOUS
}

kept_as() { echo "${1%/*}/.${1##*/}.previous.slipway"; }

keep_program() {
  # An adopted machine has its programs elsewhere, and these would hide them.
  [ -e "$1" ] || echo "$1" >>$PREVIOUS/absent
  if [ -e "$1" ] && ! grep -qxF -- "$1" $PREVIOUS/programs; then
    ln -f "$1" "$(kept_as "$1")"
    echo "$1" >>$PREVIOUS/programs
  fi
}

differs() { [ "$(cat -- "$1" 2>/dev/null | cksum)" != "$(cat -- "$PREVIOUS/files$1" 2>/dev/null | cksum)" ]; }

# Puts everything back, apart from the one path that may be given.
restore() {
  while read -r path; do
    [ ! -e "$(kept_as "$path")" ] || mv -f "$(kept_as "$path")" "$path"
  done <$PREVIOUS/programs
  while IFS= read -r path; do [ -d "$path" ] || rm -f -- "$path"; done <$PREVIOUS/absent
  (cd $PREVIOUS/files && find . ! -type d) | while IFS= read -r path; do
    path=${path#.}
    [ "$path" != "${1:-}" ] || continue
    (umask 022; mkdir -p -- "${path%/*}/")
    cp -a -- "$PREVIOUS/files$path" "${path%/*}/.restored.slipway"
    mv -fT -- "${path%/*}/.restored.slipway" "$path"
  done
}

drop_backup() {
  [ -d $PREVIOUS ] || return 0
  while read -r path; do rm -f "$(kept_as "$path")"; done <$PREVIOUS/programs
  rm -rf $PREVIOUS.old
  mv $PREVIOUS $PREVIOUS.old
  rm -rf $PREVIOUS.old
}
