// The parts of DMTF's Redfish schema that are read. Firmware leaves out, or sets to null, nearly any of them.

export interface Link {
  readonly '@odata.id'?: string;
}

export interface Collection {
  readonly Members?: readonly Link[];
  readonly 'Members@odata.nextLink'?: string;
}

export interface ServiceRoot {
  readonly Systems?: Link;
  readonly Links?: { readonly Sessions?: Link };
}

interface Action {
  readonly target?: string;
  readonly 'ResetType@Redfish.AllowableValues'?: readonly string[];
}

export interface System {
  readonly Id?: string;
  readonly PowerState?: string | null;
  readonly SerialNumber?: string | null;
  readonly UUID?: string | null;
  readonly AssetTag?: string | null;
  readonly Manufacturer?: string | null;
  readonly Model?: string | null;
  readonly Boot?: {
    readonly 'BootSourceOverrideTarget@Redfish.AllowableValues'?: readonly string[];
    readonly BootSourceOverrideMode?: string | null;
  };
  readonly EthernetInterfaces?: Link;
  readonly VirtualMedia?: Link;
  readonly Links?: { readonly ManagedBy?: readonly Link[] };
  readonly Actions?: { readonly '#ComputerSystem.Reset'?: Action };
  readonly '@Redfish.Settings'?: { readonly SettingsObject?: Link };
}

export interface Manager {
  readonly VirtualMedia?: Link;
}

export interface EthernetInterface {
  readonly MACAddress?: string | null;
  readonly PermanentMACAddress?: string | null;
}

export interface VirtualMedia {
  readonly MediaTypes?: readonly string[];
  readonly Inserted?: boolean | null;
  readonly Image?: string | null;
  readonly Actions?: { readonly '#VirtualMedia.InsertMedia'?: Action; readonly '#VirtualMedia.EjectMedia'?: Action };
}

interface Message {
  readonly MessageId?: string;
  readonly Message?: string;
  readonly RelatedProperties?: readonly string[];
}

export interface Fault {
  readonly error?: { readonly message?: string; readonly '@Message.ExtendedInfo'?: readonly Message[] | Message };
}

export const pathOf = (link: Link | undefined): string | undefined => link?.['@odata.id'];
