# Starts all services in the background. Each writes to a log of its name.
bash -e /mnt/bed/files/configure.sh
mkdir -p /mnt/bed/logs
start() {
  local name=$1
  shift
  { "$@" || true; echo "$name" >>/mnt/bed/ended; } >"/mnt/bed/logs/$name" 2>&1 </dev/null &
}
# The command of a service whose own package would bring a hypervisor or LVM along.
main() { python3 -c "import sys; sys.argv[0] = '$1'; from $2 import main; main()" "${@:3}"; }

start mariadb mariadbd
start rabbitmq env PATH="/usr/lib/erlang/bin:$PATH" ERL_EPMD_ADDRESS=127.0.0.1 RABBITMQ_NODENAME=rabbit@localhost \
  RABBITMQ_ALLOW_INPUT= RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+S 1 +sbwt none +sbwtdcpu none +sbwtdio none' \
  /usr/lib/rabbitmq/bin/rabbitmq-server
await() { until (: </dev/tcp/127.0.0.1/$1) 2>/dev/null; do [ ! -e /mnt/bed/ended ]; sleep 0.3; done; }
await 3306
# No agent runs. This record of one lets the Open vSwitch driver bind ports on the compute host.
mariadb neutron -e "insert into agents (id, agent_type, \`binary\`, topic, host, admin_state_up, created_at, started_at,
  heartbeat_timestamp, configurations, \`load\`) values (uuid(), 'Open vSwitch agent', 'neutron-openvswitch-agent', 'N/A',
  'cloud', 1, now(), now(), now(), '{\"tunnel_types\": [\"vxlan\"], \"bridge_mappings\": {}}', 0)"
start keystone keystone-wsgi-public --host 127.0.0.1 --port 5000
start placement placement-api --host 127.0.0.1 --port 8778
start glance glance-api
await 5672
start neutron neutron-server --config-file /etc/neutron/neutron.conf
start nova-api nova-api
start nova-conductor nova-conductor
start cinder-api cinder-api
start cinder-scheduler main cinder-scheduler cinder.cmd.scheduler
start cinder-volume main cinder-volume cinder.cmd.volume
start octavia-api octavia-api --config-file /etc/octavia/octavia.conf
start octavia-worker octavia-worker --config-file /etc/octavia/octavia.conf
await 5000
await 8778

# These two ask Placement as they start, so the catalog must name it first.
{
  until [ -e /mnt/bed/catalog ]; do sleep 0.3; done
  start nova-scheduler nova-scheduler
  start nova-compute main nova-compute nova.cmd.compute
  wait
} >/dev/null 2>&1 &
