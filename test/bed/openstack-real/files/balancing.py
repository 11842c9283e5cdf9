"""Octavia's no-op network driver, but for the port of a load balancer's address, which is a real one in Neutron."""
from octavia.network.drivers.neutron import allowed_address_pairs
from octavia.network.drivers.noop_driver import driver


class Network(driver.NoopNetworkDriver):
    def __init__(self):
        super().__init__()
        real = allowed_address_pairs.AllowedAddressPairsDriver()
        for name in 'allocate_vip', 'deallocate_vip', 'get_subnet', 'get_network', 'get_network_ip_availability':
            setattr(self, name, getattr(real, name))
