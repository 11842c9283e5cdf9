import { SlipwayError } from '../../../model/error.ts';
import { prefixLength } from '../../../spec/hardware/cells.ts';
import type { Draft } from '../../draft.ts';
import type { Field } from '../../field.ts';
import { hardwareOf, inventoryOf } from '../../hardware.ts';
import type { Input } from '../../importer.ts';
import { readWorkflow, type Template } from '../../tinkerbell-workflow.ts';
import { absent, first, settle } from '../fields.ts';
import type { Layout, Pool } from '../layout.ts';
import { apiGroupOf, nameOf, type Objects } from '../objects.ts';
import type { Context, Machines, Provider } from './provider.ts';

const LOOKUP = ['BaseRegistry', 'OSDistro', 'OSVersion'] as const;

/** The user's own workflow. It is a Go template of YAML, so a value that begins with an expression is quoted first. */
function workflowOf(template: Field, input: Input, disks: readonly string[]): Template {
  const text = template
    .text()
    ?.replace(/^(\s*\w+: +)(\{\{.*\}\}\S*) *$/gm, (_, key: string, value: string) => key + JSON.stringify(value));
  if (text === undefined) return { files: [] };
  try {
    const documents = input.parse({ file: `${input.file} (templateOverride)`, text });
    return readWorkflow(
      documents.flatMap((document) => document.settle().get('tasks').items()),
      disks,
    );
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    template.lose(
      'shape',
      'it is YAML only once it has been rendered',
      "Use machine.image and the group's files in a native spec.",
    );
    return { files: [] };
  }
}

/** The URL that the provider would work out, or that the user's own template streams. */
function imageOf(machine: Field, { infrastructure, version }: Layout, { image }: Template): Draft {
  const setting = (key: string): Field => first([machine, infrastructure], key);
  const streamed = /^https?:[^{]+$/.test(image?.peek() ?? '') ? image : undefined;
  if (!streamed)
    image?.lose('shape', 'Slipway takes an image from a full HTTP URL', 'Set machine.image in a native spec.');
  infrastructure
    .get('templateOverrideRef')
    .lose('shape', 'that Template is not read', 'Put its text into templateOverride.');
  const [registry, distribution, release] = LOOKUP.map((key) => setting(`imageLookup${key}`).text());
  const values: Record<string, string | undefined> = {
    BaseRegistry: registry,
    OSDistro: distribution?.toLowerCase() ?? 'ubuntu',
    OSVersion: release?.replaceAll('.', ''),
    KubernetesVersion: version.peek(),
  };
  const format = setting('imageLookupFormat');
  const url = format.text()?.replace(/\{\{ *\.(\w+) *\}\}/g, (whole, key: string) => values[key] ?? whole);
  if (streamed) return streamed;
  if (url && /^https?:[^{]+$/.test(url)) return format.as(url);
  format
    .or(setting('imageLookupBaseRegistry'))
    .lose(
      'minor',
      'Slipway takes an image from a full HTTP URL, not from a registry',
      'Set machine.image in a native spec.',
    );
  return undefined;
}

function machinesOf({ machine }: Pool, { layout, input }: Context, disks: readonly string[]): Machines {
  const workflow = workflowOf(first([machine, layout.infrastructure], 'templateOverride'), input, disks);
  const [term = absent(machine), ...others] = machine.at('hardwareAffinity.required').items();
  for (const field of [term.at('labelSelector.matchExpressions'), ...others, machine.get('hardwareName')])
    field.lose('shape', 'Slipway chooses machines by one set of labels', 'Give the machines a label, and match that.');
  machine.at('hardwareAffinity.preferred').lose('minor', 'any machine that the required terms allow may be taken');
  return {
    machine: { image: imageOf(machine, layout, workflow), selector: term.at('labelSelector.matchLabels') },
    files: workflow.files,
  };
}

function bmcOf(reference: Field, objects: Objects): Draft {
  const connection = objects.lookUp(reference, 'Machine')?.at('spec.connection');
  if (!connection)
    return void reference.lose(
      'minor',
      'that Machine is not in the file, so you are asked to power it on',
      'Give it with --include.',
    );
  const login = connection.get('authSecretRef');
  objects.lookUp(login, 'Secret')?.settle();
  login.note(
    'is not copied, since a spec holds no secrets. The login comes from $BMC_USERNAME and $BMC_PASSWORD',
    'Export them.',
  );
  return connection.as({ address: connection.get('host'), insecureSkipVerify: connection.get('insecureTLS') });
}

function serverOf(hardware: Field, objects: Objects): Draft {
  const spec = objects.use(hardware).get('spec');
  const [card = absent(spec)] = spec.get('interfaces').items();
  const dhcp = card.get('dhcp');
  // These steer Tinkerbell's own services.
  settle(card, 'netboot', 'dhcp.arch', 'dhcp.uefi', 'dhcp.lease_time', 'dhcp.ip.family');
  spec.get('metadata').settle();
  const length = prefixLength(dhcp.at('ip.netmask').text() ?? '');
  return hardware.as({
    name: dhcp.get('hostname').text() ?? nameOf(hardware),
    mac: dhcp.get('mac'),
    address: dhcp.at('ip.address'),
    prefixLength: typeof length === 'number' ? length : undefined,
    gateway: dhcp.at('ip.gateway'),
    nameservers: dhcp.get('name_servers'),
    vlan: dhcp.get('vlan_id'),
    disk: spec.get('disks').items()[0]?.get('device'),
    labels: hardware.at('metadata.labels'),
    bmc: bmcOf(spec.get('bmcRef'), objects),
  });
}

export const tinkerbell: Provider = {
  hasCloud: false,
  read(context) {
    const { layout, objects, input } = context;
    const listed = objects.ofKind('Hardware').filter((each) => apiGroupOf(each) === 'tinkerbell.org');
    const isListed = listed.length > 0 && !input.companions.hardwareCsv;
    const rows = isListed ? undefined : hardwareOf(input, layout.provider);
    const metal = isListed
      ? { machines: listed.map((hardware) => serverOf(hardware, objects)) }
      : inventoryOf(input, rows);
    const disks =
      rows?.map(({ disk }) => disk) ??
      listed.map((each) => each.at('spec.disks').items()[0]?.get('device').peek() ?? '');
    const modes = [layout.controlPlane, ...layout.workers].map(({ machine }) => machine.at('bootOptions.bootMode'));
    for (const mode of modes)
      if (mode.text() === 'customboot') mode.lose('shape', 'Slipway boots from the network or from an ISO');
    const boot = modes.some((mode) => mode.peek()?.startsWith('iso')) ? { method: 'iso' } : undefined;
    return {
      provider: { metal: { ...metal, boot } },
      endpointType: 'external',
      machinesOf: (pool) => machinesOf(pool, context, disks),
    };
  },
};
