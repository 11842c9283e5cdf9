"""Boots a machine once from an ISO with OpenStack's Redfish client. Arguments: URL, CA file, user, ISO."""
import os
import sys

import sushy

url, ca, user, iso = sys.argv[1:]
root = sushy.Sushy(url, username=user, password=os.environ["BMC_PASSWORD"], verify=ca)
system = root.get_system()
drives = system.managers[0].virtual_media.get_members()
drive = next(each for each in drives if sushy.VIRTUAL_MEDIA_CD in each.media_types)
drive.insert_media(iso.replace(".iso", "-old.iso"), inserted=True, write_protected=True)
drive.eject_media()
drive.insert_media(iso, inserted=True, write_protected=True)
system.set_system_boot_options(sushy.BOOT_SOURCE_TARGET_CD, enabled=sushy.BOOT_SOURCE_ENABLED_ONCE)
system.reset_system(sushy.RESET_ON)
system.refresh()
print(system.power_state.value, *(card.mac_address for card in system.ethernet_interfaces.get_members()))
