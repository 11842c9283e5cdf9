# Writes the services' settings. The passwords guard nothing: all of it listens on a sealed namespace's loopback.
cat >/etc/passwd <<END
root:x:0:0::/root:/bin/bash
END
echo root:x:0: >/etc/group
echo '127.0.0.1 localhost cloud' >/etc/hosts
ln -sf mawk /usr/bin/awk
mkdir -p /root /var/lib/state/images /etc/rabbitmq
cp /usr/share/nova-common/api-paste.ini /etc/nova/
cp /usr/share/neutron-common/api-paste.ini /etc/neutron/
cp /usr/share/cinder-common/api-paste.ini /etc/cinder/
cp /usr/share/glance-common/glance-api-paste.ini /etc/glance/
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=amphorae \
  -keyout /etc/octavia/ca.key -out /etc/octavia/ca.crt 2>/dev/null

cd /usr/lib/python3/dist-packages
cp /mnt/bed/files/hypervisor.py nova/virt/backed.py
cp /mnt/bed/files/storage.py cinder/backed.py
cp /mnt/bed/files/balancing.py octavia/backed.py
sed -i '/^backed /d; /^.octavia.network.drivers.$/a backed = octavia.backed:Network' octavia-*.egg-info/entry_points.txt
# Collecting garbage less often spares the services much of their CPU time.
echo 'import gc; gc.set_threshold(100000, 50, 100)' >/etc/python3.11/sitecustomize.py

cat >/etc/my.cnf <<END
[mysqld]
user = root
datadir = /var/lib/mysql
socket = /run/mysql.sock
pid_file = /run/mysql.pid
bind_address = 127.0.0.1
skip_grant_tables
innodb_flush_method = nosync
innodb_flush_log_at_trx_commit = 0
innodb_doublewrite = 0
innodb_use_native_aio = 0
innodb_log_file_size = 16M
max_connections = 500
character_set_server = utf8
[client]
socket = /run/mysql.sock
END
echo 'listeners.tcp.default = 127.0.0.1:5672' >/etc/rabbitmq/rabbitmq.conf

database() { echo "connection = mysql+pymysql://root@127.0.0.1/$1?charset=utf8"; }
login() {
  cat <<END
auth_type = password
auth_url = http://127.0.0.1:5000/v3
username = admin
password = operator-password
project_name = admin
user_domain_id = default
project_domain_id = default
region_name = RegionOne
END
}
# FILE SERVICE: the shared settings, and standard input.
settings() {
  cat - >"/etc/$2/$1.conf" <<END
[DEFAULT]
transport_url = rabbit://guest:guest@127.0.0.1/
state_path = /var/lib/state
rpc_response_timeout = 300
[oslo_messaging_rabbit]
heartbeat_timeout_threshold = 0
[oslo_messaging_notifications]
driver = noop
[oslo_concurrency]
lock_path = /run/locks
[oslo_policy]
# The projects' own defaults.
policy_dirs = none
[database]
$(database "$2")
[keystone_authtoken]
www_authenticate_uri = http://127.0.0.1:5000/v3
token_cache_time = 5
service_token_roles = admin
$(login)
$(cat)
END
}

settings keystone keystone <<END
[cache]
enabled = true
backend = dogpile.cache.memory
[identity]
password_hash_rounds = 4
END

settings placement placement <<END
[placement_database]
$(database placement)
END

settings glance-api glance <<END
[DEFAULT]
bind_host = 127.0.0.1
workers = 0
limit_param_default = 2
[paste_deploy]
flavor = keystone
[glance_store]
filesystem_store_datadir = /var/lib/state/images
END

settings neutron neutron <<END
[DEFAULT]
bind_host = 127.0.0.1
api_workers = 0
rpc_workers = 0
rpc_state_report_workers = 0
core_plugin = ml2
service_plugins = router
pagination_max_limit = 5
dhcp_agent_notification = false
router_auto_schedule = false
network_auto_schedule = false
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
agent_down_time = 2000000
[ml2]
type_drivers = flat,vxlan
tenant_network_types = vxlan
mechanism_drivers = openvswitch
extension_drivers = port_security
[ml2_type_vxlan]
vni_ranges = 1:50
[nova]
$(login)
END

settings nova nova <<END
[DEFAULT]
my_ip = 127.0.0.1
enabled_apis = osapi_compute
osapi_compute_listen = 127.0.0.1
osapi_compute_workers = 1
compute_driver = backed.BackedDriver
service_down_time = 3600
report_interval = 120
[api]
max_limit = 2
[api_database]
$(database nova_api)
[conductor]
workers = 1
[scheduler]
workers = 1
# Cinder detaches a server's volume only for a caller that shows this token too.
[service_user]
send_service_user_token = true
$(login)
[vnc]
enabled = false
[neutron]
$(login)
[placement]
$(login)
[cinder]
catalog_info = volumev3::internalURL
$(login)
END

settings cinder cinder <<END
[DEFAULT]
my_ip = 127.0.0.1
osapi_volume_listen = 127.0.0.1
osapi_volume_workers = 1
osapi_max_limit = 2
enabled_backends = backed
glance_api_servers = http://127.0.0.1:9292
service_down_time = 3600
report_interval = 120
[backed]
volume_driver = cinder.backed.Storage
END

settings octavia octavia <<END
[api_settings]
bind_host = 127.0.0.1
pagination_max_limit = 2
[oslo_messaging]
topic = octavia_prov
[service_auth]
$(login)
[neutron]
endpoint = http://127.0.0.1:9696
[certificates]
cert_manager = local_cert_manager
ca_certificate = /etc/octavia/ca.crt
ca_private_key = /etc/octavia/ca.key
[controller_worker]
workers = 1
amphora_driver = amphora_noop_driver
compute_driver = compute_noop_driver
image_driver = image_noop_driver
network_driver = backed
amp_active_wait_sec = 1
client_ca = /etc/octavia/ca.crt
END
