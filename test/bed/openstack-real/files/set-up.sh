# Makes the databases, once.
bash -e /mnt/bed/files/configure.sh
mariadb-install-db --skip-test-db
mariadbd &
until mariadb-admin ping 2>/dev/null; do kill -0 $!; sleep 0.2; done
for name in keystone placement glance neutron nova nova_api nova_cell0 cinder octavia; do
  mariadb -e "create database $name"
done

keystone-manage db_sync
for keys in fernet credential; do keystone-manage ${keys}_setup --keystone-user root --keystone-group root; done
url=http://127.0.0.1:5000/v3
keystone-manage bootstrap --bootstrap-password operator-password --bootstrap-region-id RegionOne \
  --bootstrap-public-url $url --bootstrap-internal-url $url --bootstrap-admin-url $url
placement-manage db sync
glance-manage db_sync
neutron-db-manage --config-file /etc/neutron/neutron.conf upgrade heads
nova-manage api_db sync
nova-manage cell_v2 map_cell0
nova-manage cell_v2 create_cell --name cell1
nova-manage db sync
cinder-manage db sync
octavia-db-manage --config-file /etc/octavia/octavia.conf upgrade head

mariadb-admin shutdown
wait
