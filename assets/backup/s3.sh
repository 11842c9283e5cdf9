# As much of S3 as a backup needs. Requests are signed here, with printf being built into the shell and curl reading its
# headers from standard input, so that no key shows in a process list. curl's own signing is too new for many systems.

digest() { sha256sum | cut -c1-64; }

# Writes the bytes that hexadecimal digits stand for, each after an XOR with $2.
bytes() {
  digits=$1
  while [ -n "$digits" ]; do
    byte=$((0x${digits%"${digits#??}"} ^ ${2:-0}))
    printf "\\$((byte / 64))$((byte / 8 % 8))$((byte % 8))"
    digits=${digits#??}
  done
}

# HMAC-SHA256 of $2 under the key $1, which is in hexadecimal and at most 64 bytes long.
hmac() {
  block=$1
  while [ ${#block} -lt 128 ]; do block=${block}00; done
  inner=$({ bytes "$block" 54; printf %s "$2"; } | digest)
  { bytes "$block" 92; bytes "$inner"; } | digest
}

# s3 METHOD PATH QUERY [FILE]. PATH and QUERY are escaped, and QUERY is sorted. The answer is left in ./answer.
s3() {
  when=$(date -u +%Y%m%dT%H%M%SZ)
  scope=${when%T*}/$S3_REGION/s3/aws4_request
  content=$(digest <"${4:-/dev/null}")
  signed='host;x-amz-content-sha256;x-amz-date'
  headers=$(printf 'host:%s\nx-amz-content-sha256:%s\nx-amz-date:%s' "$S3_HOST" "$content" "$when")
  if [ -n "${4:-}" ]; then
    # Buckets with Object Lock take no write without this checksum.
    signed="content-md5;$signed"
    headers=$(printf 'content-md5:%s\n%s' "$(bytes "$(md5sum <"$4" | cut -c1-32)" | base64)" "$headers")
  fi
  request=$(printf '%s\n%s\n%s\n%s\n\n%s\n%s' "$1" "$2" "$3" "$headers" "$signed" "$content" | digest)
  key=$S3_KEY
  for part in "${when%T*}" "$S3_REGION" s3 aws4_request; do key=$(hmac "$key" "$part"); done
  signature=$(hmac "$key" "$(printf 'AWS4-HMAC-SHA256\n%s\n%s\n%s' "$when" "$scope" "$request")")
  : >answer
  status=$(
    printf '%s\nauthorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s\n' \
      "$headers" "$S3_ID" "$scope" "$signed" "$signature" | sed 's/[\\"]/\\&/g; s/:/: /; s/.*/header = "&"/' |
      curl -q -sS -g -K - -X "$1" --retry 3 --connect-timeout 10 --speed-limit 1 --speed-time 60 -o answer -w '%{http_code}' \
        ${S3_CA:+--cacert "$S3_CA"} ${4:+--upload-file "$4"} "$S3_ORIGIN$2${3:+?$3}"
  ) || fail "$S3_ORIGIN cannot be reached"
  case $status in 2??) return ;; esac
  fail "$S3_ORIGIN answered $1 with HTTP $status $(grep -oE '<(Code|Region)>[^<]*' answer | sed 's/.*>//' | xargs)"
}

place_list() {
  after=
  while :; do
    s3 GET "$S3_BUCKET" "delimiter=%2F&list-type=2&prefix=$S3_PREFIX$NAME-${after:+&start-after=$S3_PREFIX$after}"
    grep -q '<ListBucketResult' answer || fail "$S3_ORIGIN does not answer like an S3 server"
    grep -oE '<Key>[^<]*' answer | sed 's|.*[>/]||' | grep -xE '[A-Za-z0-9.-]+' >page || true
    cat page
    grep -q '<IsTruncated>true' answer && [ -s page ] || return 0
    after=$(tail -n 1 page)
  done
}
place_put() { s3 PUT "$S3_FOLDER$2" '' "$1"; }
place_remove() { s3 DELETE "$S3_FOLDER$1" ''; }
