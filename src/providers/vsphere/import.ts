import { posix } from 'node:path';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { type ImageSource, stockImage } from '../../guest/images.ts';
import { SlipwayError } from '../../model/error.ts';
import type { MachineRequest, ProviderContext } from '../provider.ts';
import { read } from './api/properties.ts';
import { messagesIn, pathOf } from './api/rest.ts';
import { isUnderWay, perform } from './api/tasks.ts';
import type { VCenter } from './api/vcenter.ts';
import { Ref } from './api/xml.ts';
import { readCompute } from './compute.ts';
import { ensureItem, imageError } from './library.ts';
import { fieldOf, isUrl, type Place } from './place.ts';
import { SUBJECT } from './settings.ts';
import { readTemplate, type Template } from './template.ts';

const OVF = 'vcenter/ovf/library-item';
const DEPLOY_TIMEOUT_MS = 30 * 60_000;
/** vCenter takes 80 characters for a VM's name. */
const LONGEST_STEM = 60;

export const isImported = ({ group: { machine } }: MachineRequest): boolean => !machine.image || isUrl(machine.image);

/** The OVA of a machine whose group names no template. */
export async function sourceOf(
  context: ProviderContext,
  request: MachineRequest,
  signal: AbortSignal,
): Promise<ImageSource> {
  const { image: url, imageChecksum: checksum } = request.group.machine;
  if (!url) return stockImage(context, { format: 'ova' }, signal);
  if (!checksum || !URL.canParse(url)) {
    throw new SlipwayError(
      `${fieldOf(request, 'image')} ${checksum ? 'is not a valid URL' : 'is a URL, and has no checksum'}.`,
      {
        code: checksum ? 'VSPHERE_MACHINE_INVALID' : 'IMAGE_CHECKSUM_MISSING',
        subject: SUBJECT,
        fix: checksum ? 'Correct it.' : 'Add imageChecksum beside it.',
      },
    );
  }
  const stem = posix
    .parse(new URL(url).pathname)
    .name.replace(/[^\w.-]+/g, '-')
    .slice(0, LONGEST_STEM);
  return { name: `${stem}-${checksum.slice(7, 19).toLowerCase()}`, url, checksum: checksum.toLowerCase() };
}

async function deploy(vcenter: VCenter, source: ImageSource, place: Place, datastore: Ref, task: Task): Promise<Ref> {
  const { rest } = vcenter;
  const item = await ensureItem(vcenter, source, datastore, task);
  const purpose = `make a template of ${source.name}`;
  // Unlike for a clone, vCenter chooses the host only with DRS.
  const { drs, hosts } = await readCompute(vcenter, place.compute, [datastore], task.signal);
  const host_id = drs ? undefined : hosts[0]?.id;
  const target = { resource_pool_id: place.pool.ref.id, folder_id: place.folder.ref.id, host_id };
  const filter = { path: pathOf(OVF, item, 'filter'), json: { target }, purpose, repeatable: true };
  const { networks = [] } = await rest.call<{ networks?: string[] }>(filter, task.signal);
  const deployment_spec = {
    name: source.name,
    annotation: `Imported by Slipway, with the checksum ${source.checksum}`,
    accept_all_EULA: true,
    network_mappings: networks.map((key) => ({ key, value: place.networks[0]?.ref.id })),
    storage_provisioning: 'thin',
    default_datastore_id: datastore.id,
  };
  task.progress(`waiting for vCenter to ${purpose}`);
  const call = {
    path: pathOf(OVF, item, 'deploy'),
    json: { target, deployment_spec },
    purpose,
    timeoutMs: DEPLOY_TIMEOUT_MS,
  };
  // A failure comes with HTTP 200.
  const result = await rest.call<{ succeeded?: boolean; resource_id?: { id: string }; error?: unknown }>(
    call,
    task.signal,
  );
  if (result.succeeded && result.resource_id) return new Ref('VirtualMachine', result.resource_id.id);
  throw imageError(source, messagesIn(result.error).join(' ') || 'vCenter gave no reason');
}

/** The template of an OVA, in the machine's folder. It has a snapshot, and all clusters with that folder share it. */
export async function ensureTemplate(
  vcenter: VCenter,
  source: ImageSource,
  place: Place,
  datastore: Ref,
  task: Task,
): Promise<Template> {
  const { soap } = vcenter;
  const { signal } = task;
  const fields = { entity: place.folder.ref, name: source.name };
  const purpose = `make a template of ${source.name}`;
  const [known] = await soap.call(
    { on: 'searchIndex', method: 'FindChild', fields, purpose, repeatable: true },
    signal,
  );
  const on = known?.asRef ?? (await deploy(vcenter, source, place, datastore, task));
  const entity = { ref: on, path: `${place.folder.path}/${source.name}` };
  const found = await readTemplate(soap, entity, signal);
  if (found.isTemplate) return found;
  // A deployment goes on when the command that began it has ended.
  await waitUntil(task, async () => {
    const [vm] = await read(soap, [on], ['recentTask', 'disabledMethod'], signal);
    const tasks = await read(soap, vm?.list('recentTask').map(({ asRef }) => asRef) ?? [], ['info'], signal);
    const locked = vm?.list('disabledMethod').some(({ content }) => content === 'MarkAsTemplate');
    return locked || tasks.some((each) => isUnderWay(each.get('info')))
      ? `waiting for vCenter to release ${entity.path}`
      : undefined;
  });
  const snapshot = { name: 'base', description: 'For linked clones', memory: false, quiesce: false };
  if (!found.snapshot) await perform(soap, { on, method: 'CreateSnapshot_Task', fields: snapshot, purpose }, task);
  await soap.call({ on, method: 'MarkAsTemplate', purpose }, signal);
  return readTemplate(soap, entity, signal);
}
