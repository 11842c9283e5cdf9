"""Nova's fake driver, which also has the test bed start a VM on the config drive that Nova itself builds."""
import json

import requests

from nova.api.metadata import base
from nova.virt import fake


def tell(action, instance, **more):
    body = dict(id=instance.uuid, name=instance.display_name, **more)
    reply = requests.post('http://127.0.0.1:8700/' + action, json=body)
    reply.raise_for_status()
    return reply.text


class BackedDriver(fake.FakeDriver):
    def spawn(self, context, instance, *args, network_info=None, **kwargs):
        super().spawn(context, instance, *args, network_info=network_info, **kwargs)
        metadata = base.InstanceMetadata(instance, network_info=network_info)
        drive = '/openstack/latest/'
        seed = dict(
            datasource='ConfigDrive',
            userData=metadata.lookup(drive + 'user_data').decode() if instance.user_data else '',
            metaData=json.loads(metadata.lookup(drive + 'meta_data.json')),
            networkData=json.loads(metadata.lookup(drive + 'network_data.json')),
        )
        port = network_info[0]
        tell('on', instance, seed=seed, mac=port['address'], address=port.fixed_ips()[0]['address'])

    def power_on(self, context, instance, *args, **kwargs):
        super().power_on(context, instance, *args, **kwargs)
        tell('on', instance)

    def power_off(self, instance, *args, **kwargs):
        super().power_off(instance, *args, **kwargs)
        tell('off', instance)

    def destroy(self, context, instance, *args, **kwargs):
        super().destroy(context, instance, *args, **kwargs)
        tell('destroy', instance)

    def get_console_output(self, context, instance):
        return tell('console', instance)
