# Looks at, takes or gives up this machine's part of the cluster's lock. It is given ACTION, and for all but a look
# CLUSTER, RUN, COPY, GENERATION, SECONDS_VALID and HOLDER.
#
# The lease runs on the time since this machine's boot, which nobody can set, so no two clocks are ever compared.
STAMPS=/etc/slipway/stamps
ENDED=/run/slipway-lease-ended
say() { printf '%s=%s\n' "$1" "$2"; }
stamp() { cat "$STAMPS/$1" 2>/dev/null || true; }
leave() { printf '%s\n' "$2" >"$STAMPS/.$1"; mv -f "$STAMPS/.$1" "$STAMPS/$1"; }
number() { case $1 in '' | *[!0-9]* | 0?*) echo 0 ;; *) echo "$1" ;; esac; }

cluster=$(stamp cluster)
generation=$(number "$(stamp generation)")
read -r boot </proc/sys/kernel/random/boot_id
read -r now rest </proc/uptime
now=${now%.*}

run= copy= booted= renewed= valid= holder=
[ ! -f $STAMPS/lease ] || read -r run copy booted renewed valid holder <$STAMPS/lease || true
renewed=$(number "$renewed")
# The holder may be the one who rebooted the machine, so it gets a whole period to come back.
if [ "$booted" != "$boot" ] || [ "$renewed" -gt "$now" ]; then renewed=0; fi
left=$((renewed + $(number "$valid") - now))

say cluster "$cluster"
say generation "$generation"
say owner "$(stamp owner)"
[ $left -le 0 ] || say lease "$run $copy $left $holder"
[ $ACTION != look ] && [ "$cluster" = "$CLUSTER" ] || exit 0

if [ $ACTION = release ]; then
  # A renewal that was on its way may arrive after this.
  echo "$RUN" >$ENDED
  [ "$run" != "$RUN" ] || rm -f $STAMPS/lease
  exit 0
fi

[ "$(cat $ENDED 2>/dev/null)" != "$RUN" ] || exit 0
if [ $ACTION != seize ]; then
  [ "$generation" -le "$GENERATION" ] || exit 0
  # Another command got to this generation first.
  if [ $ACTION = own ] && [ "$generation" = "$GENERATION" ] && [ "$(stamp owner)" != "$HOLDER" ]; then exit 0; fi
  # Whoever holds the lock of the same copy of the state knows that the earlier run has ended.
  [ $left -le 0 ] || [ "$copy" = "$COPY" ] || exit 0
fi
leave lease "$RUN $COPY $boot $now $SECONDS_VALID $HOLDER"
if [ $ACTION = own ] && [ "$generation" != "$GENERATION" ]; then
  leave owner "$HOLDER"
  leave generation "$GENERATION"
fi
say granted yes
