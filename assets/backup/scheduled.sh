# `backup.sh run` makes a backup if this period has none, and `backup.sh check` tries all that one needs.
# Every control plane runs it. They take turns through two keys in etcd, which works while the API is down.
set -eu
umask 077
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/slipway/bin LC_ALL=C
OWN=/etc/slipway/backup
WORK=/var/lib/slipway-backup
API_SERVER=/etc/kubernetes/manifests/kube-apiserver.yaml
ENCRYPTION=/etc/kubernetes/api-server/encryption.json
MODE=$1

fail() { echo "$1" >&2; exit 1; }
note() { printf '%s\n' "$2" >"$OWN/.$1"; mv -f "$OWN/.$1" "$OWN/$1"; }
field() { sed -n "s/.*\"$1\": *\"\\{0,1\\}\\([^\",}]*\\).*/\\1/p"; }
text64() { printf %s "$1" | base64 | tr -d '\n'; }

place_list() { mkdir -p -- "$DIRECTORY"; ls -- "$DIRECTORY"; }
place_put() {
  rm -f -- "$DIRECTORY/.$NAME-$ID_PREFIX.tmp"
  cp -- "$1" "$DIRECTORY/.$NAME-$ID_PREFIX.tmp" || { rm -f -- "$DIRECTORY/.$NAME-$ID_PREFIX.tmp"; return 1; }
  sync -- "$DIRECTORY/.$NAME-$ID_PREFIX.tmp"
  mv -f -- "$DIRECTORY/.$NAME-$ID_PREFIX.tmp" "$DIRECTORY/$2"
}
place_remove() { rm -f -- "$DIRECTORY/$1"; }

. $OWN/settings
[ -n "$DIRECTORY" ] || . $OWN/s3.sh

# A time far ahead comes from a clock that was wrong, and must not hold up the backups until then.
is_current() { [ $((${1:-0} / PERIOD)) -ge $((now / PERIOD)) ] && [ "${1:-0}" -le $((now + PERIOD)) ]; }

# etcd is reached as this machine's API server reaches it.
flag() { sed -n "s/^[- ]*[\"']\\{0,1\\}--$1=\\([^\"']*\\).*/\\1/p" $API_SERVER | tail -n 1; }
etcd() {
  curl -q -sS -g --fail --noproxy '*' --connect-timeout 5 --max-time "${3:-15}" --cacert "$(flag etcd-cafile)" \
    --cert "$(flag etcd-certfile)" --key "$(flag etcd-keyfile)" -d "$2" "$server/v3/$1"
}

# Sets `last`. The read needs a quorum, so a member that is cut off is never the source of a backup.
read_last() {
  for server in $(flag etcd-servers | tr , ' '); do
    answer=$(etcd kv/range "{\"key\":\"$LAST_KEY\"}" 2>silence) || continue
    last=$(printf %s "$answer" | field value | base64 -d | sed -n "s/^$DESTINATION \\([0-9]*\\)\$/\\1/p")
    return
  done
  fail "no member of etcd answers with a quorum: $(cat silence 2>/dev/null)"
}

# The turn ends with its lease, should this machine die.
take_turn() {
  lease=$(etcd lease/grant "{\"TTL\":$((PERIOD < 3600 ? PERIOD : 3600))}" | field ID)
  [ -n "$lease" ] || fail 'etcd gave no lease'
  etcd kv/txn "{\"compare\":[{\"key\":\"$TURN_KEY\",\"target\":\"CREATE\",\"create_revision\":0}],
    \"success\":[{\"request_put\":{\"key\":\"$TURN_KEY\",\"lease\":\"$lease\"}}]}" >turn
  [ "$(field succeeded <turn)" = true ] || exit 0
}

save_snapshot() {
  size=$(etcd maintenance/status '{}' | field dbSize)
  free=$(df -Pk . | awk 'NR == 2 { print $4 }')
  # A full disk would stop etcd itself.
  [ "$free" -gt $((${size:-0} / 1024 * 3 + 262144)) ] || fail "there is no room in $WORK for three times etcd's $size bytes"
  etcd maintenance/snapshot '{}' 3000 | tr '{,' '\n\n' | grep '^ *"blob":' | cut -d '"' -f 4 | base64 -d >etcd.db
  # etcd ends it with its own digest.
  [ "$(head -c -32 etcd.db | sha256sum | cut -c1-64)" = "$(tail -c 32 etcd.db | od -An -v -tx1 | tr -d ' \n')" ] ||
    fail 'the snapshot of etcd is not whole'
}

# Secrets could not be read from a backup whose state lacks their key.
take_state() {
  [ ! -s $OWN/own-keys.sha256 ] || sha256sum -c --status $OWN/own-keys.sha256 ||
    fail "the encryption configuration differs from the one in the state, which \`slipway backup $NAME\` brings up to date"
  cp $OWN/state.json state.json
  [ ! -f $ENCRYPTION ] || tr '{,' '\n\n' <$ENCRYPTION | field secret | while read -r secret; do
    printf '%s\n' "$secret" | grep -qFf - state.json || fail "this machine's copy of the state is out of date"
  done
}

seal() { if [ -n "$RECIPIENTS" ]; then age $(printf ' -r %s' $RECIPIENTS); else cat; fi; }

back_up() {
  place_list >listing
  # A snapshot shows the moment at which it begins. By its end, a rotation may have retired a key that it needs.
  take_state
  save_snapshot
  printf '{"format":"slipway-backup","formatVersion":1,"cluster":{"name":"%s","id":"%s"},"createdAt":"%s"}\n' \
    "$NAME" "$ID" "$(date -u -d "@$now" +%Y-%m-%dT%H:%M:%SZ)" >backup.json
  sha256sum backup.json state.json etcd.db >SHA256SUMS
  { tar -czf - SHA256SUMS backup.json state.json etcd.db || : >broken; } | seal >archive
  [ ! -e broken ] || fail 'the archive could not be packed'
  rm etcd.db
  file=$NAME-$(date -u -d "@$now" +%Y%m%dT%H%M%SZ)-$ID_PREFIX-scheduled.tar.gz${RECIPIENTS:+.age}
  place_put archive "$file"
  etcd kv/put "{\"key\":\"$LAST_KEY\",\"value\":\"$(text64 "$DESTINATION $now")\"}" >/dev/null
  note last "$now"
  echo "Wrote $file."
  # Only now, and only this cluster's scheduled ones: a backup that was made by hand stays.
  grep -xE "$NAME-[0-9]{8}T[0-9]{6}Z-$ID_PREFIX-scheduled\.tar\.gz(\.age)?" listing | grep -vxF "$file" |
    sort -r | tail -n "+$RETENTION" >old
  for file in $(cat old); do place_remove "$file"; done
}

finish() {
  code=$?
  set +e
  [ -z "$lease" ] || etcd lease/revoke "{\"ID\":\"$lease\"}" >/dev/null 2>&1
  [ $code = 0 ] || [ "$MODE" != run ] || note failure "$(date +%s) $(tail -n 3 $WORK/errors | tr '\n' ' ' | cut -c1-600)"
  cat $WORK/errors >&3
  rm -rf $WORK
  exit $code
}

exec 8>/run/slipway-backup.lock
flock 8
now=$(date +%s)
if [ "$MODE" = run ]; then
  # The state arrives once the cluster has passed its first proof.
  [ -f $OWN/state.json ] && ! is_current "$(cat $OWN/last 2>/dev/null)" || exit 0
fi
LAST_KEY=$(text64 /slipway/backup/last)
TURN_KEY=$(text64 /slipway/backup/turn)
lease=
rm -rf $WORK
mkdir $WORK
cd $WORK
exec 3>&2 2>errors
trap finish EXIT
trap 'fail "it was stopped, or ran out of time"' INT TERM

read_last
if [ "$MODE" = check ]; then
  echo 'Slipway writes this to see that it can, and removes it.' | seal >archive
  place_list >listing
  place_put archive "$NAME-$ID_PREFIX.check"
  place_remove "$NAME-$ID_PREFIX.check"
  exit 0
fi
if ! is_current "$last"; then
  take_turn
  read_last
fi
if is_current "$last"; then note last "$last"; else back_up; fi
rm -f $OWN/failure
