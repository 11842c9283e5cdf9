# Short-lived listeners, and the probes that other hosts aim at them. Besides the core utilities they use only bash and
# systemd-socket-activate, which every supported system has.
set +e
PREFIX=/run/slipway-check

# listen TOKEN SECONDS UDP_PORT TCP_PORT...: the listeners end by themselves and take their folder with them.
listen() {
  folder=$PREFIX.$1 seconds=$2 udp=$3
  shift 3
  command -v systemd-socket-activate >/dev/null || { echo 'problem=systemd-socket-activate is missing'; return; }
  mkdir "$folder" || { echo "problem=$folder could not be made"; return; }
  (
    trap '' HUP
    # The kernel completes connections to a socket that is merely held, so the program that gets it only sleeps.
    for port; do
      timeout "$seconds" systemd-socket-activate -l "$port" sleep "$seconds" &
      echo $! >>"$folder/pids"
    done
    if [ "$udp" != 0 ]; then
      timeout "$seconds" systemd-socket-activate --datagram -l "$udp" sh -c 'exec dd bs=65536 <&3' >"$folder/received" &
      echo $! >>"$folder/pids"
    fi
    wait
    rm -rf "$folder"
  ) </dev/null >/dev/null 2>"$folder/log" &
  wanted=$(($# + (udp != 0))) tries=60
  while [ -d "$folder" ] && [ "$(grep -o 'Listening on\|Failed to' "$folder/log" | wc -l)" -lt $wanted ] && [ $((tries -= 1)) -gt 0 ]; do
    sleep 0.05
  done 2>/dev/null
  grep -o 'Listening on [^ ]*' "$folder/log" 2>/dev/null | sed 's/.*:/listening=/'
}

# stop_listeners TOKEN, or '*' for those that an interrupted run left.
stop_listeners() {
  for folder in $PREFIX.$1; do
    [ -d "$folder" ] || continue
    for pid in $(cat "$folder/pids" 2>/dev/null); do
      if grep -qa systemd-socket-activate "/proc/$pid/cmdline" 2>/dev/null; then kill "$pid"; fi
    done
    tries=40
    while [ -d "$folder" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.05; done
    rm -rf "$folder"
  done
}

# knock ADDRESS PORT. Three seconds leave room for a second SYN.
knock() {
  answer=$(timeout 3 bash -c ': </dev/tcp/$0/$1' "$1" "$2" 2>&1)
  case $? in
    0) answer=open ;;
    124) answer='Connection timed out' ;;
    126 | 127) answer=untried ;;
    *) answer=${answer##*: } ;;
  esac
  echo "tcp=$1 $2 $answer"
}

# ask_resolver ADDRESS: asks for the address of localhost. Any answer shows that the server is there.
ask_resolver() {
  timeout 2 bash -c 'exec 3<>/dev/udp/$0/53 || exit 1
    ask() { printf "SW\1\0\0\1\0\0\0\0\0\0\11localhost\0\0\1\0\1" >&3; read -r -t 0.9 -n 1 <&3; }
    ask || ask || exit 1' "$1" 2>/dev/null
  case $? in 0) echo "resolverAnswers=$1" ;; 126 | 127) ;; *) echo "resolverSilent=$1" ;; esac
}

# send ADDRESS PORT LABEL HEADER_BYTES SIZE...: one packet of each size. dd makes it a single write.
send() {
  bash -c 'address=$1 port=$2 label=$3 headers=$4; shift 4
    for size; do
      printf "%-$((size - headers - 1))s\n" "$label $size" |
        dd bs=$((size - headers)) count=1 iflag=fullblock status=none >/dev/udp/$address/$port
    done' bash "$@" 2>/dev/null
  [ $? -lt 126 ] && echo "sent=$3"
}

# collect TOKEN LINE...: what has arrived, once these have or a moment has passed.
collect() {
  file=$PREFIX.$1/received tries=10
  shift
  for line; do
    until grep -qa "^$line " "$file" 2>/dev/null || [ $((tries -= 1)) -le 0 ]; do sleep 0.05; done
  done
  [ -d "${file%/*}" ] && echo alive=yes
  awk '{ print "received=" $1 " " $2 }' "$file" 2>/dev/null | sort -u
}

# The rules that turn packets away, each with its chain.
show_rules() {
  nft list ruleset 2>/dev/null | awk '$1 == "table" { table = $2 " " $3 } $1 == "chain" { chain = $2 }
    /drop|reject/ { $1 = $1; print "rule=nft " table " " chain ": " $0 }' | head -n 200
  if grep -qs . /proc/net/ip_tables_names; then
    iptables-legacy-save 2>/dev/null | grep -E 'DROP|REJECT' | sed 's/^/rule=iptables: /' | head -n 200
  fi
}

# ask_who_has ADDRESS: a packet makes the kernel ask by ARP or neighbour discovery, which silent hosts answer too.
ask_who_has() {
  command -v bash >/dev/null || return
  ip neighbour flush to "$1" >/dev/null 2>&1
  bash -c 'echo >/dev/udp/$0/9' "$1" 2>/dev/null
  tries=12
  until ip neighbour show to "$1" | grep -q lladdr || [ $((tries -= 1)) -lt 0 ]; do sleep 0.1; done
  ip neighbour show to "$1" | sed 's/^/neighbour=/'
  ip neighbour flush to "$1" >/dev/null 2>&1
}
