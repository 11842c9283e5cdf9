import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const item = (id: number, type: number, more: string): string =>
  `<Item><rasd:ElementName>item ${id}</rasd:ElementName><rasd:InstanceID>${id}</rasd:InstanceID>` +
  `<rasd:ResourceType>${type}</rasd:ResourceType>${more}</Item>`;

const DESCRIPTOR = `<?xml version="1.0"?>
<Envelope xmlns="http://schemas.dmtf.org/ovf/envelope/1" xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1"
  xmlns:rasd="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData"
  xmlns:vssd="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_VirtualSystemSettingData">
<References><File ovf:href="disk.vmdk" ovf:id="file" ovf:size="1"/></References>
<DiskSection><Disk ovf:capacity="10737418240" ovf:capacityAllocationUnits="byte" ovf:diskId="disk" ovf:fileRef="file"/></DiskSection>
<VirtualSystem ovf:id="image"><Name>image</Name><VirtualHardwareSection>
<System><vssd:VirtualSystemType>vmx-10</vssd:VirtualSystemType></System>
${item(1, 3, '<rasd:VirtualQuantity>2</rasd:VirtualQuantity>')}
${item(2, 4, '<rasd:VirtualQuantity>1024</rasd:VirtualQuantity>')}
${item(3, 6, '<rasd:ResourceSubType>VirtualSCSI</rasd:ResourceSubType>')}
${item(4, 17, '<rasd:HostResource>ovf:/disk/disk</rasd:HostResource><rasd:Parent>3</rasd:Parent>')}
</VirtualHardwareSection></VirtualSystem></Envelope>`;

/** The outline of a cloud image with a disk of 10 GiB. The simulator reads only the descriptor, so `disk` can be anything. */
export function makeOva(disk: string): Buffer {
  const cwd = mkdtempSync(join(tmpdir(), 'slipway-ova-'));
  const files = { 'image.ovf': DESCRIPTOR, 'image.mf': 'SHA256(image.ovf)= 0\n', 'disk.vmdk': disk };
  try {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
    return execFileSync('tar', ['--format=ustar', '-c', ...Object.keys(files)], { cwd });
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
