/** How one family of BMCs departs from the others. The list follows what OpenStack's sushy and Ironic work around. */
export interface Quirks {
  readonly systemId: string;
  readonly manufacturer?: string;
  readonly model?: string;
  readonly mediaUnder: 'system' | 'manager';
  /** `weak`: it hands out `W/"n"` and takes only `"n"`. `broken`: it takes none of those that it hands out. */
  readonly etags: 'required' | 'weak' | 'broken' | 'none';
  readonly basicOnly?: boolean;
  /** The boot choice is patched at the settings object, and not at the system. */
  readonly settingsObject?: boolean;
  /** It offers `Cd` and `UsbCd`, and only this one is the virtual drive. */
  readonly virtualCd?: 'Cd' | 'UsbCd';
  /** A boot choice must name the mode too. */
  readonly needsMode?: boolean;
  /** Before the drive, it lists two that only its console can fill: one with no actions, and one that refuses them. */
  readonly consoleDrives?: boolean;
  /** The drive has no actions, and is patched. */
  readonly patchMedia?: boolean;
  readonly insertNeeds?: readonly string[];
  readonly insertRefuses?: readonly string[];
  /** The first change after each switch of the power is turned away with this. */
  readonly busy?: { readonly status: number; readonly id: string };
}

export const VENDORS = {
  generic: { systemId: 'node', mediaUnder: 'system', etags: 'required' },
  dell: {
    systemId: 'System.Embedded.1',
    mediaUnder: 'manager',
    etags: 'none',
    busy: { status: 500, id: 'IDRAC.2.8.SYS518' },
  },
  hpe: {
    systemId: '1',
    mediaUnder: 'manager',
    etags: 'weak',
    busy: { status: 400, id: 'iLO.2.15.InvalidOperationForSystemState' },
  },
  supermicro: {
    systemId: '1',
    mediaUnder: 'manager',
    etags: 'broken',
    manufacturer: 'Supermicro',
    virtualCd: 'UsbCd',
    insertRefuses: ['Inserted', 'WriteProtected'],
  },
  'supermicro-arm': {
    systemId: '1',
    mediaUnder: 'manager',
    etags: 'required',
    manufacturer: 'Supermicro',
    model: 'ARS-111GL-NHR',
    virtualCd: 'Cd',
  },
  cisco: { systemId: 'FCH0001', mediaUnder: 'manager', etags: 'none', consoleDrives: true },
  lenovo: { systemId: '1', mediaUnder: 'manager', etags: 'required', patchMedia: true },
  ami: {
    systemId: 'Self',
    mediaUnder: 'manager',
    etags: 'required',
    manufacturer: 'AMI',
    needsMode: true,
    basicOnly: true,
    settingsObject: true,
    insertNeeds: ['TransferProtocolType', 'TransferMethod', 'UserName', 'Password'],
  },
} as const satisfies Record<string, Quirks>;

export type Vendor = keyof typeof VENDORS;
