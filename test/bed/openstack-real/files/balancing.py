"""Octavia's no-op network driver, but for the port of a load balancer's address, which is a real one in Neutron."""
import sys

from octavia.network.drivers.neutron import allowed_address_pairs
from octavia.network.drivers.noop_driver import driver


class Network(driver.NoopNetworkDriver):
    def __init__(self):
        super().__init__()
        real = allowed_address_pairs.AllowedAddressPairsDriver()
        names = ['allocate_vip', 'deallocate_vip']
        # The API checks what users name. The worker asks after the networks of its amphorae, which do not exist.
        if 'worker' not in sys.argv[0]:
            names += ['get_subnet', 'get_network', 'get_port', 'get_network_ip_availability']
        for name in names:
            setattr(self, name, getattr(real, name))
