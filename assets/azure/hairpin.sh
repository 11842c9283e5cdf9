# Azure's internal load balancer drops a connection that it sends back to the machine that made it. So while this
# machine's API server listens, and may be chosen, the balancer's address ENDPOINT leads straight to that server.
mkdir -p /usr/local/sbin
cat >/usr/local/sbin/slipway-hairpin <<'SCRIPT'
#!/bin/sh
while :; do
  if [ -n "$(ss -Hltn 'sport = :6443')" ]; then
    ip route replace local "$1/32" dev lo table local
  else
    ip route del local "$1/32" dev lo table local 2>/dev/null
  fi
  sleep 1
done
SCRIPT
chmod 755 /usr/local/sbin/slipway-hairpin
cat >/etc/systemd/system/slipway-hairpin.service <<UNIT
[Unit]
Description=Keeps this machine's own connections to the API off the internal load balancer

[Service]
ExecStart=/usr/local/sbin/slipway-hairpin $ENDPOINT
ExecStopPost=-ip route del local $ENDPOINT/32 dev lo table local
Restart=always

[Install]
WantedBy=multi-user.target
UNIT
systemctl daemon-reload
systemctl enable --quiet --now slipway-hairpin.service
