"""Cinder's fake driver, with room for volumes, which it makes from an image without copying anything."""
from cinder.tests import fake_driver


class Storage(fake_driver.FakeLoggingVolumeDriver):
    def clone_image(self, *args, **kwargs):
        return None, True

    def _update_volume_stats(self):
        super()._update_volume_stats()
        self._stats['pools'][0]['reserved_percentage'] = 0
