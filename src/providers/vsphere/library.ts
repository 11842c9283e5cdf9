import { createReadStream } from 'node:fs';
import { posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Parser, type ReadEntry } from 'tar';
import type { Task } from '../../engine/step.ts';
import { waitUntil } from '../../engine/wait.ts';
import { downloadImage, type ImageSource } from '../../guest/images.ts';
import { SlipwayError } from '../../model/error.ts';
import { faultOf, notYet, tolerating } from './api/faults.ts';
import { messagesIn, pathOf, type Rest } from './api/rest.ts';
import type { VCenter } from './api/vcenter.ts';
import type { Ref } from './api/xml.ts';
import { settingsOf } from './settings.ts';

const ITEM = 'content/library/item';
const SESSION = `${ITEM}/update-session`;
const DEFAULT_LIBRARY = 'slipway';
const UPLOAD_TIMEOUT_MS = 600_000;
const UNFINISHED = 'Slipway has not finished importing this.';
const BLOCK = 512;

export const imageError = ({ name }: ImageSource, reason: string): SlipwayError =>
  new SlipwayError(`The image ${name} could not be imported: ${reason.replace(/\.$/, '')}.`, {
    code: 'VSPHERE_IMPORT_FAILED',
    subject: { kind: 'Image', name },
    fix: 'Mend that and repeat the command, or import the OVA yourself and name its template in machine.image.',
  });

interface Member {
  readonly name: string;
  readonly start: number;
  readonly size: number;
}

/** Where the files of an OVA lie in it, the descriptor first, so that each can be read again for a second attempt. */
export async function membersOf(path: string): Promise<Member[]> {
  const members: Member[] = [];
  let position = 0;
  const parser = new Parser({ strict: true });
  const padded = (size: number): number => Math.ceil(size / BLOCK) * BLOCK;
  parser.on('meta', (text: string) => (position += BLOCK + padded(Buffer.byteLength(text))));
  parser.on('entry', (entry: ReadEntry) => {
    const { path: name, size, type } = entry;
    if (type.endsWith('File') && size > 0) members.push({ name: posix.basename(name), start: position + BLOCK, size });
    position += BLOCK + padded(size);
    entry.resume();
  });
  await pipeline(createReadStream(path), parser);
  // The whole file has matched its checksum, so its own manifest adds nothing.
  return members
    .filter(({ name }) => !/\.(mf|cert)$/i.test(name))
    .toSorted((a, b) => Number(b.name.endsWith('.ovf')) - Number(a.name.endsWith('.ovf')));
}

const libraryName = ({ context }: VCenter): string => settingsOf(context).contentLibrary ?? DEFAULT_LIBRARY;

export async function findLibrary(vcenter: VCenter, signal: AbortSignal): Promise<string | undefined> {
  const json = { spec: { name: libraryName(vcenter), type: 'LOCAL' } };
  return (
    await vcenter.rest.list({ path: 'content/library?~action=find', json, purpose: 'list its libraries' }, signal)
  )[0];
}

function createLibrary(vcenter: VCenter, datastore: Ref, signal: AbortSignal): Promise<string> {
  const name = libraryName(vcenter);
  const storage_backings = [{ type: 'DATASTORE', datastore_id: datastore.id }];
  const json = { create_spec: { name, type: 'LOCAL', description: "Images for Slipway's clusters", storage_backings } };
  return vcenter.rest.call(
    { path: 'content/local-library', json, purpose: `make the content library ${name}` },
    signal,
  );
}

async function upload(
  rest: Rest,
  session: string,
  path: string,
  { name, start, size }: Member,
  task: Task,
): Promise<void> {
  const purpose = `take the file ${name}`;
  const json = { file_spec: { name, source_type: 'PUSH', size } };
  const add = { path: pathOf(`${ITEM}/updatesession/file`, session, 'add'), json, purpose };
  const { upload_endpoint } = await rest.call<{ upload_endpoint: { uri: string } }>(add, task.signal);
  async function* body(): AsyncIterable<Buffer> {
    let sent = 0;
    for await (const chunk of createReadStream(path, { start, end: start + size - 1, highWaterMark: 2 ** 22 })) {
      task.progress(`uploading ${name}: ${Math.floor((100 * sent) / size)}%`);
      sent += (chunk as Buffer).length;
      yield chunk as Buffer;
    }
  }
  // vCenter gives the name that it knows itself by. The session's id goes only to the address that was verified.
  const { pathname, search } = new URL(upload_endpoint.uri);
  const headers = { 'content-type': 'application/octet-stream', 'content-length': String(size) };
  const target = pathname.replace(/^\/+/, '/') + search;
  await rest.call({ path: target, method: 'PUT', headers, body, purpose, timeoutMs: UPLOAD_TIMEOUT_MS }, task.signal);
}

async function fill(
  rest: Rest,
  item: string,
  source: ImageSource,
  { path, members }: { path: string; members: readonly Member[] },
  task: Task,
): Promise<void> {
  const { signal } = task;
  const purpose = `import ${source.name}`;
  const session = await rest.call<string>(
    { path: SESSION, json: { create_spec: { library_item_id: item } }, purpose },
    signal,
  );
  for (const member of members) await upload(rest, session, path, member, task);
  await rest.call({ path: pathOf(SESSION, session, 'complete'), method: 'POST', purpose }, signal);
  await waitUntil(task, async () => {
    const status = await rest.call<{ state: string }>({ path: pathOf(SESSION, session), purpose }, signal);
    if (status.state === 'ACTIVE') return `waiting for vCenter to check ${source.name}`;
    if (status.state !== 'DONE')
      throw imageError(source, messagesIn(status).join(' ') || `its upload is ${status.state}`);
    return undefined;
  });
}

/** The id of the library item that holds the image. One that an interrupt has left unfinished is made anew. */
export async function ensureItem(vcenter: VCenter, source: ImageSource, datastore: Ref, task: Task): Promise<string> {
  const { rest } = vcenter;
  const { signal } = task;
  const { name, checksum } = source;
  const purpose = `import ${name}`;
  const library = await findLibrary(vcenter, signal);
  const find = { path: `${ITEM}?~action=find`, json: { spec: { library_id: library, name } }, purpose };
  const [known] = library ? await rest.list(find, signal) : [];
  if (known) {
    const { description } = await rest.call<{ description?: string }>({ path: pathOf(ITEM, known), purpose }, signal);
    if (description !== UNFINISHED) return known;
    await rest.call({ path: pathOf(ITEM, known), method: 'DELETE', purpose }, signal).catch(tolerating('not_found'));
  }
  const path = await downloadImage(vcenter.context, source, task);
  const members = await membersOf(path).catch(() => []);
  if (!members[0]?.name.endsWith('.ovf')) throw imageError(source, 'it is not an OVA file');
  const library_id = library ?? (await createLibrary(vcenter, datastore, signal));
  const json = { create_spec: { library_id, name, type: 'ovf', description: UNFINISHED } };
  const item = await rest.call<string>({ path: ITEM, json, purpose }, signal).catch((error: unknown) => {
    throw faultOf(error) === 'already_exists' ? notYet(`Another command is importing ${name}.`) : error;
  });
  await fill(rest, item, source, { path, members }, task);
  const update = { update_spec: { description: checksum } };
  await rest.call({ path: pathOf(ITEM, item), method: 'PATCH', json: update, purpose, repeatable: true }, signal);
  return item;
}
