import { randomUUID } from 'node:crypto';
import type { BootDevice } from '../../../src/providers/metal/bmc/bmc.ts';
import type { Chassis } from './chassis.ts';
import type { Quirks } from './redfish-vendors.ts';

export type Body = Record<string, unknown>;

export class Refusal extends Error {
  readonly status: number;
  readonly body: Body;

  constructor(status: number, id: string, message: string, property?: string) {
    super(message);
    const MessageId = id.includes('.') ? id : `Base.1.8.${id}`;
    const info = { MessageId, Message: message, ...(property && { RelatedProperties: [`#/${property}`] }) };
    this.status = status;
    this.body = { error: { code: MessageId, message, '@Message.ExtendedInfo': [info] } };
  }
}

export function onlyKnown(body: Body, known: readonly string[], id = 'PropertyUnknown'): void {
  const other = Object.keys(body).find((key) => !known.includes(key));
  if (other) throw new Refusal(400, id, `The property ${other} is not accepted here.`, other);
}

function oneOf(property: string, value: unknown, allowed: readonly string[]): string {
  if (typeof value === 'string' && allowed.includes(value)) return value;
  const message = `The value ${String(value)} for ${property} is not in the list of acceptable values.`;
  throw new Refusal(400, 'PropertyValueNotInList', message, property);
}

export const ROOT = '/redfish/v1';
export const SESSIONS = `${ROOT}/SessionService/Sessions`;
const MANAGER = `${ROOT}/Managers/bmc`;
const RESETS = ['On', 'ForceOff', 'GracefulShutdown'];
const INSERT = [
  'Image',
  'Inserted',
  'WriteProtected',
  'TransferProtocolType',
  'TransferMethod',
  'UserName',
  'Password',
];

const link = (path: string) => ({ '@odata.id': path });
const collection = (paths: readonly string[]) => ({ Members: paths.map(link), 'Members@odata.count': paths.length });

export interface Identity {
  readonly macs?: readonly string[];
  readonly serial?: string;
  readonly uuid?: string;
}

/** The resources of one server, and what changing them does. Logins and ETags are the transport's. */
export class RedfishService {
  tag = '';
  media: string | undefined;
  readonly #chassis: Chassis;
  readonly #quirks: Quirks;
  readonly #identity: Required<Identity>;
  readonly #system: string;
  readonly #drives: string;
  #boot = { BootSourceOverrideTarget: 'None', BootSourceOverrideEnabled: 'Disabled' };
  #busy = false;

  constructor(
    chassis: Chassis,
    quirks: Quirks,
    { macs = [], uuid = randomUUID(), serial = uuid.slice(0, 8) }: Identity,
  ) {
    this.#chassis = chassis;
    this.#quirks = quirks;
    this.#identity = { macs, uuid, serial };
    this.#system = `${ROOT}/Systems/${quirks.systemId}`;
    this.#drives = `${quirks.mediaUnder === 'system' ? this.#system : MANAGER}/VirtualMedia`;
  }

  read(path: string): Body | undefined {
    const [type, body] = this.#resources()[path] ?? [];
    const id = path.split('/').at(-1);
    return body && { ...link(path), '@odata.type': `#${type}.v1_0_0.${type}`, Id: id, Name: id, ...body };
  }

  takesPatch(path: string): boolean {
    return [this.#system, `${this.#system}/SD`, this.#quirks.patchMedia && `${this.#drives}/CD`].includes(path);
  }

  async change(method: string, path: string, body: Body): Promise<void> {
    const { settingsObject, patchMedia, busy } = this.#quirks;
    const cd = `${this.#drives}/CD`;
    const handlers: Record<string, () => unknown> = {
      [`POST ${this.#system}/Actions/Reset`]: () => this.#reset(body),
      [`PATCH ${this.#system}`]: () => this.#patch(body, settingsObject ? ['AssetTag'] : ['AssetTag', 'Boot']),
      ...(settingsObject && { [`PATCH ${this.#system}/SD`]: () => this.#patch(body, ['Boot']) }),
      ...(patchMedia
        ? { [`PATCH ${cd}`]: () => this.#patchDrive(body) }
        : {
            [`POST ${cd}/Actions/Insert`]: () => this.#insert(body),
            [`POST ${cd}/Actions/Eject`]: () => this.#eject(),
          }),
    };
    if (path === `${this.#drives}/Console/Insert`)
      throw new Refusal(400, 'ActionNotSupported', 'Only the console can fill this drive.');
    const handler = handlers[`${method} ${path}`];
    if (!handler && this.read(path)) throw new Refusal(405, 'OperationNotAllowed', `${method} is not allowed here.`);
    if (!handler) throw new Refusal(404, 'ResourceMissingAtURI', `The resource at ${path} was not found.`);
    if (busy && this.#busy) {
      this.#busy = false;
      throw new Refusal(busy.status, busy.id, 'The controller cannot do that at present.');
    }
    await handler();
  }

  get #targets(): string[] {
    return ['None', 'Pxe', 'Hdd', 'Cd', ...(this.#quirks.virtualCd ? ['UsbCd'] : [])];
  }

  #resources(): Record<string, [type: string, body: Body]> {
    const [system, drives, quirks] = [this.#system, this.#drives, this.#quirks];
    const { macs, serial, uuid } = this.#identity;
    const cards = macs.map((mac, index) => [`${system}/EthernetInterfaces/${index}`, mac] as const);
    const consoles = quirks.consoleDrives ? [`${drives}/Local`, `${drives}/Console`] : [];
    const Boot = {
      ...this.#boot,
      BootSourceOverrideMode: 'UEFI',
      'BootSourceOverrideTarget@Redfish.AllowableValues': this.#targets,
    };
    const under = (owner: string) => drives.startsWith(owner) && { VirtualMedia: link(drives) };
    const Actions = {
      '#VirtualMedia.InsertMedia': { target: `${drives}/CD/Actions/Insert` },
      '#VirtualMedia.EjectMedia': { target: `${drives}/CD/Actions/Eject` },
    };
    const login = { SessionService: link(`${ROOT}/SessionService`), Links: { Sessions: link(SESSIONS) } };
    const reset = { target: `${system}/Actions/Reset`, 'ResetType@Redfish.AllowableValues': RESETS };
    const members = { Systems: link(`${ROOT}/Systems`), Managers: link(`${ROOT}/Managers`) };
    const cd = { MediaTypes: ['CD', 'DVD'], Inserted: this.media !== undefined, Image: this.media ?? null };
    return {
      [ROOT]: ['ServiceRoot', { RedfishVersion: '1.6.0', ...members, ...(!quirks.basicOnly && login) }],
      [`${ROOT}/SessionService`]: ['SessionService', { Sessions: link(SESSIONS) }],
      [`${ROOT}/Systems`]: ['ComputerSystemCollection', collection([system])],
      [`${ROOT}/Managers`]: ['ManagerCollection', collection([MANAGER])],
      [MANAGER]: ['Manager', { ManagerType: 'BMC', ...under(MANAGER) }],
      [system]: [
        'ComputerSystem',
        {
          PowerState: this.#chassis.isOn() ? 'On' : 'Off',
          Manufacturer: quirks.manufacturer,
          Model: quirks.model,
          SerialNumber: serial,
          UUID: uuid,
          AssetTag: this.tag,
          Boot,
          EthernetInterfaces: link(`${system}/EthernetInterfaces`),
          Links: { ManagedBy: [link(MANAGER)] },
          Actions: { '#ComputerSystem.Reset': reset },
          ...under(system),
          ...(quirks.settingsObject && { '@Redfish.Settings': { SettingsObject: link(`${system}/SD`) } }),
        },
      ],
      ...(quirks.settingsObject && { [`${system}/SD`]: ['ComputerSystem', { Boot }] }),
      [`${system}/EthernetInterfaces`]: ['EthernetInterfaceCollection', collection(cards.map(([path]) => path))],
      ...Object.fromEntries(
        cards.map(([path, mac]) => [path, ['EthernetInterface', { MACAddress: mac.toUpperCase() }]]),
      ),
      [drives]: ['VirtualMediaCollection', collection([`${drives}/Floppy`, ...consoles, `${drives}/CD`])],
      ...Object.fromEntries(
        consoles.map((path) => {
          const actions = path.endsWith('Console') && {
            Actions: { '#VirtualMedia.InsertMedia': { target: `${path}/Insert` } },
          };
          return [path, ['VirtualMedia', { MediaTypes: ['DVD'], Inserted: false, ...actions }]];
        }),
      ),
      [`${drives}/Floppy`]: ['VirtualMedia', { MediaTypes: ['Floppy', 'USBStick'], Inserted: false }],
      [`${drives}/CD`]: ['VirtualMedia', { ...cd, ...(!quirks.patchMedia && { Actions }) }],
    };
  }

  async #reset(body: Body): Promise<void> {
    onlyKnown(body, ['ResetType'], 'ActionParameterUnknown');
    const on = oneOf('ResetType', body['ResetType'], RESETS) === 'On';
    if (on === this.#chassis.isOn())
      throw new Refusal(409, 'NoOperation', `The server is already ${on ? 'on' : 'off'}.`);
    this.#busy = true;
    if (!on) return this.#chassis.powerOff();
    const { BootSourceOverrideTarget: target, BootSourceOverrideEnabled: enabled } = this.#boot;
    const devices: Record<string, BootDevice> = { Pxe: 'pxe', [this.#quirks.virtualCd ?? 'Cd']: 'cd' };
    if (enabled === 'Once') this.#boot = { BootSourceOverrideTarget: 'None', BootSourceOverrideEnabled: 'Disabled' };
    const device = (enabled !== 'Disabled' && devices[target]) || 'disk';
    return this.#chassis.powerOn({ device, ...(this.media && { media: this.media }) });
  }

  #patch(body: Body, writable: readonly string[]): void {
    onlyKnown(body, writable, 'PropertyNotWritable');
    const { AssetTag: tag = this.tag, Boot: boot } = body;
    if (typeof tag !== 'string' || tag.length > 63)
      throw new Refusal(400, 'PropertyValueFormatError', 'The value for AssetTag has the wrong format.', 'AssetTag');
    if (boot) {
      onlyKnown(boot as Body, [...Object.keys(this.#boot), 'BootSourceOverrideMode']);
      if (this.#quirks.needsMode) oneOf('BootSourceOverrideMode', (boot as Body)['BootSourceOverrideMode'], ['UEFI']);
      const { BootSourceOverrideTarget: target, BootSourceOverrideEnabled: enabled } = { ...this.#boot, ...boot };
      this.#boot = {
        BootSourceOverrideTarget: oneOf('BootSourceOverrideTarget', target, this.#targets),
        BootSourceOverrideEnabled: oneOf('BootSourceOverrideEnabled', enabled, ['Disabled', 'Once', 'Continuous']),
      };
    }
    this.tag = tag;
  }

  #insert(body: Body): void {
    const { insertNeeds = [], insertRefuses = [] } = this.#quirks;
    onlyKnown(
      body,
      INSERT.filter((key) => !insertRefuses.includes(key)),
      'ActionParameterUnknown',
    );
    const missing = ['Image', ...insertNeeds].find((key) => !body[key]);
    if (missing)
      throw new Refusal(400, 'ActionParameterMissing', `The action requires the parameter ${missing}.`, missing);
    if (!/^https?:\/\/.+\.iso$/.test(String(body['Image'])))
      throw new Refusal(400, 'ActionParameterValueFormatError', 'The image must be a URL that ends in .iso.', 'Image');
    if (this.media) throw new Refusal(409, 'ResourceInUse', 'The drive holds an image already.');
    this.media = String(body['Image']);
  }

  #eject(): void {
    if (!this.media) throw new Refusal(409, 'NoOperation', 'The drive is empty.');
    this.media = undefined;
  }

  #patchDrive(body: Body): void {
    if (body['Inserted'] === true) this.#insert(body);
    else if (body['Inserted'] === false && body['Image'] === null) this.#eject();
    else throw new Refusal(400, 'PropertyMissing', 'Image and Inserted are both required.', 'Inserted');
  }
}
