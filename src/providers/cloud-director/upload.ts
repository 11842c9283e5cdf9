import { mkdir, mkdtemp, open, readdir, readFile, rm } from 'node:fs/promises';
import { basename, join, posix } from 'node:path';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { downloadImage, type ImageSource, stockImage } from '../../guest/images.ts';
import { messageOf } from '../../model/error.ts';
import type { QueryRecord } from './api.ts';
import { type MachineSpec, named } from './blueprint.ts';
import { startUpload } from './bodies.ts';
import { descriptionFor, ownerIn } from './ownership.ts';
import { failure, fault, placeOf } from './settings.ts';
import type { Site } from './site.ts';
import { converge, follow, perform, runningTasks, whenIdle } from './tasks.ts';
import { all, attribute, type Element, first, textAt } from './xml.ts';

const PIECE = 16 * 2 ** 20;
const PIECE_MS = 600_000;

/** The OVA that a group with no template of its own is made from: the one at its URL, or Ubuntu's. */
export function imageSource(
  { context }: Site,
  machine: MachineSpec,
  signal: AbortSignal,
): Promise<ImageSource> | ImageSource {
  const { image: url, imageChecksum: checksum } = machine;
  if (!url || !checksum) return stockImage(context, { format: 'ova' }, signal);
  const stem = posix.parse(new URL(url).pathname).name.slice(0, 100);
  return { name: `${stem}-${checksum.replace(/.*:/, '').slice(0, 12).toLowerCase()}`, url, checksum };
}

/** The one that the group names, or else the organization's only one. */
export async function catalogFor(
  { context, directory }: Site,
  { catalog }: MachineSpec,
  owner: string,
  signal: AbortSignal,
): Promise<QueryRecord> {
  const org = placeOf(context, 'org').toLowerCase();
  const records = await directory.records('catalog', signal);
  const field = `machine.catalog of ${owner}`;
  if (catalog) return named(records, { code: 'CATALOG_NOT_FOUND', what: 'catalog', name: catalog, field });
  const [only, ...others] = records.filter(({ orgName }) => orgName?.toLowerCase() === org);
  if (only && others.length === 0) return only;
  const message = `The image of ${owner} has to be imported, and the organization has ${only ? 'several catalogs' : 'no catalog'} for it.`;
  throw failure(
    fault(
      'CATALOG_NOT_FOUND',
      message,
      `Name ${only ? 'one' : 'a new one'} in ${field}, or a template in machine.image.`,
    ),
  );
}

async function unpack(archive: string, folder: string, { name }: ImageSource): Promise<string> {
  const { extract } = await import('tar');
  const unusable = (reason: string): Error =>
    failure(fault('IMAGE_UNUSABLE', `${name} is no OVA: ${reason}.`, 'Name the URL of an OVA in machine.image.'));
  await extract({
    file: archive,
    cwd: folder,
    strict: true,
    filter: (_, entry) => 'type' in entry && entry.type === 'File',
  }).catch((error: unknown) => Promise.reject(unusable(messageOf(error))));
  const descriptor = (await readdir(folder)).find((file) => file.endsWith('.ovf'));
  if (!descriptor) throw unusable('it holds no .ovf file');
  return readFile(join(folder, descriptor), 'utf8');
}

const linkOf = (file: Element | undefined): string => attribute(first(file, 'Link'), 'href');

async function sendFile({ api }: Site, file: Element, folder: string, task: Task): Promise<void> {
  const name = basename(attribute(file, 'name'));
  const handle = await open(join(folder, name));
  try {
    const { size } = await handle.stat();
    for (let offset = 0; offset < size; offset += PIECE) {
      const body = Buffer.alloc(Math.min(PIECE, size - offset));
      await handle.read(body, 0, body.length, offset);
      task.progress(`uploading ${name}: ${Math.round(offset / 2 ** 20)} of ${Math.round(size / 2 ** 20)} MiB`);
      const headers = { 'content-range': `bytes ${offset}-${offset + body.length - 1}/${size}` };
      await api.send(
        { url: linkOf(file), method: 'PUT', headers, body, timeoutMs: PIECE_MS },
        `take ${name}`,
        task.signal,
      );
    }
  } finally {
    await handle.close();
  }
}

async function upload(
  site: Site,
  catalog: QueryRecord,
  source: ImageSource,
  folder: string,
  task: Task,
): Promise<void> {
  const { api, context } = site;
  const descriptor = await unpack(await downloadImage(context, source, task), folder, source);
  const purpose = `import ${source.name}`;
  const item = await api.submit(
    startUpload(catalog.href ?? '', source.name, descriptionFor(context)),
    purpose,
    task.signal,
  );
  const href = attribute(first(item, 'Entity'), 'href');
  let template = await api.xml(href, purpose, task.signal);
  const tasks = all(template, 'Tasks/Task').map((each) => attribute(each, 'href'));
  const call = {
    url: linkOf(first(template, 'Files/File')),
    method: 'PUT',
    headers: { 'content-type': 'text/xml' },
    body: descriptor,
  } as const;
  await api.send(call, purpose, task.signal);
  await waitUntil(task, async () => {
    template = await api.xml(href, purpose, task.signal);
    return all(template, 'Files/File').length > 1 || runningTasks(template).length === 0
      ? undefined
      : 'waiting for Cloud Director to read the descriptor';
  });
  for (const file of all(template, 'Files/File'))
    if (runningTasks(template).length > 0 && attribute(file, 'bytesTransferred') === '0')
      await sendFile(site, file, folder, task);
  for (const each of tasks) await follow(api, each, purpose, task);
}

/** Returns whether the template is whole. One that is not is deleted, unless another cluster's upload completes it. */
async function keepIfWhole({ api, context }: Site, { href = '', name }: QueryRecord, task: Task): Promise<boolean> {
  const before = await api.xml(href, `show ${name}`, task.signal);
  if (ownerIn(textAt(before, 'Description')) === context.clusterId) {
    for (const each of runningTasks(before))
      await api.send(
        { url: `${attribute(each, 'href')}/action/cancel`, method: 'POST' },
        `cancel the upload of ${name}`,
        task.signal,
      );
  }
  if (first(await whenIdle(api, href, task), 'Children/Vm')) return true;
  await perform(api, { method: 'DELETE', href }, `delete the unfinished ${name}`, task);
  return false;
}

/** The template stays when the cluster is deleted, since other clusters share it. */
export function importImage(site: Site, catalog: QueryRecord, source: ImageSource, task: Task): Promise<void> {
  return converge(task, async () => {
    const known = (await site.directory.templates(task.signal, source.name)).find(
      ({ catalogName }) => catalogName === catalog.name,
    );
    if (known && (known.status === 'RESOLVED' || (await keepIfWhole(site, known, task)))) return;
    await mkdir(site.context.cacheDirectory, { recursive: true });
    const folder = await mkdtemp(join(site.context.cacheDirectory, 'ova-'));
    try {
      await upload(site, catalog, source, folder, task);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  });
}
