import { open, rm, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { bundleBytes, bundleName } from '../diagnosis/bundle/write.ts';
import type { Snapshot } from '../diagnosis/snapshot.ts';
import type { Diagnosis } from '../model/cause.ts';
import { codeOf, messageOf } from '../model/error.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Lock } from '../state/store.ts';
import { fileError } from '../util/text.ts';
import { within } from '../util/deadline.ts';
import type { Context } from './context.ts';
import { type DoctorRequest, withSnapshot } from './doctor.ts';
import { examine } from './examine.ts';
import { redact, secretsOf, unreadWarning } from './redaction.ts';
import type { Session } from './session.ts';

/** How long a failed operation may put off its error. */
const LEAVING_MS = 45_000;

export interface BundleRequest extends DoctorRequest {
  /** The file to write, which must not exist. */
  readonly out?: string;
  /** Where a relative `out` starts, and where the file goes without one. */
  readonly directory: string;
}

export interface SavedBundle {
  readonly path: string;
  readonly bytes: number;
  readonly diagnosis: Diagnosis;
}

const unwritable =
  (file: string) =>
  (error: unknown): never => {
    const fix = 'Name another file with --out FILE.';
    if (!(error instanceof Error && 'syscall' in error)) throw error;
    throw codeOf(error) === 'EEXIST'
      ? fileError('FILE_EXISTS', { file }, 'The file exists already, and has been left as it is.', fix)
      : fileError('FILE_UNWRITABLE', { file }, `The bundle cannot be written: ${messageOf(error)}`, fix);
  };

/** Saves what `doctor` would look at, with secrets hidden. A broken cluster is no failure. */
export async function supportBundle(context: Context, request: BundleRequest): Promise<SavedBundle> {
  const name = bundleName(new Date());
  const path = resolve(request.directory, request.out ?? `${name}.tar.gz`);
  // Claimed first, so that a bad path is refused before the cluster is touched.
  const file = await open(path, 'wx', 0o600).catch(unwritable(path));
  try {
    const contents = await withSnapshot(context, request, async (snapshot, source, { signal, progress }) => {
      progress('hiding secrets');
      return redact(snapshot, await secretsOf(source, signal, snapshot));
    });
    await writeFile(file, bundleBytes(name, contents), { signal: context.signal }).catch(unwritable(path));
    if (contents.unread.length > 0)
      context.emit({ type: 'finding', finding: unreadWarning({ kind: 'File', name: path }, contents.unread) });
    return { path, bytes: (await file.stat()).size, diagnosis: contents.diagnosis };
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  } finally {
    await file.close();
  }
}

/**
 * Keeps the evidence of a failing operation beside the cluster's state. It never throws, so that the operation's own
 * error is the one that is seen. It outlasts a timeout, but gives way to an interrupt.
 */
export async function leaveBundle(
  session: Session,
  lock: Lock<ClusterRecord>,
  seen?: Snapshot,
): Promise<string | undefined> {
  const { context } = session;
  const { signal: outer } = context;
  if (outer.aborted && codeOf(outer.reason) !== 'TIMEOUT') return undefined;
  const signal = within(outer.aborted ? new AbortController().signal : outer, LEAVING_MS);
  try {
    if (!(await context.store.read(session.name))) return undefined;
    context.emit({ type: 'note', message: 'Saving the evidence in a support bundle.' });
    const snapshot = seen ?? (await examine({ session }, { depth: 'passive' }, { signal, progress: () => undefined }));
    const contents = redact(snapshot, await secretsOf({ session }, signal, snapshot));
    const name = bundleName(new Date());
    const path = await lock.keepBundle(`${name}.tar.gz`, bundleBytes(name, contents));
    // A cluster that never came up has no Secret to miss.
    if (contents.unread.length > 0 && session.record.initialized) {
      context.emit({ type: 'finding', finding: unreadWarning({ kind: 'File', name: path }, contents.unread) });
    }
    context.emit({ type: 'bundle-saved', path });
    return path;
  } catch (error) {
    context.emit({ type: 'note', message: `No support bundle could be saved: ${messageOf(error)}` });
    return undefined;
  }
}
