import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { findingOf, SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import { visitFiles } from '../../spec/attachments.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { Lock, Stored } from '../../state/store.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Environment } from '../../util/process.ts';
import type { Whereabouts } from './forwarding.ts';
import type { Hub } from './hub.ts';
import { pack } from './parcel.ts';
import type { Address, Pointer, Pointers } from './pointers.ts';
import { allowedBy, type Reading } from './trust.ts';

/** They take away the API server that holds the state and the lock. */
const FROM_OUTSIDE = new Set(['delete', 'stop', 'restore']);

interface Routes {
  readonly pointers: Pointers;
  open(address: Address, name: string): Promise<Hub>;
  variablesOf(name: string): Environment;
  note(name: string, pointer: Pointer, place?: Whereabouts): Promise<void>;
}

type Described = Pick<ClusterRecord, 'cluster' | 'attachments'>;

const describedBy = ({ cluster, attachments }: Described): Described => ({ cluster, attachments });
/** A spec that goes into git names its add-ons by keys that the Secret must have. */
const wishOf = (record: ClusterRecord): string =>
  fingerprint([describedBy(record), record.addons.wanted.map(({ digest }) => digest), record.gitops?.spec]);

const outOfReach =
  (hub: Hub, name: string) =>
  (cause: unknown): never => {
    if (!(cause instanceof SlipwayError) || !cause.transient) throw cause;
    throw new SlipwayError(`"${name}" is managed in ${hub.store.location}: ${cause.message}`, {
      ...findingOf(cause),
      fix: `Bring that API server back. If it is gone for good, run \`slipway move ${name} --abandon\`.`,
      transient: true,
      cause,
    });
  };

export async function readManaged(
  routes: Routes,
  at: Address,
  name: string,
): Promise<{ stored: Stored<ClusterRecord>; reading: Reading } | undefined> {
  const hub = await routes.open(at, name);
  try {
    const stored = await hub.store.read(name).catch(outOfReach(hub, name));
    if (!stored) return undefined;
    const reading = { address: at, credentials: await hub.credentials(), folder: hub.localFolder };
    return { stored: { ...stored, value: await hub.localized(stored.value, reading.credentials) }, reading };
  } finally {
    hub.close();
  }
}

/** Where the controller that last wrote the record keeps its files. */
function folderIn(record: ClusterRecord): string | undefined {
  let folder: string | undefined;
  visitFiles(structuredClone(record.cluster.spec), (path, { isStored }) => {
    if (!isStored) folder ??= dirname(path);
    return path;
  });
  return folder;
}

/** The controller's own lock. A spec that is stored under it goes into the resource too, so that the two agree. */
export async function lockManaged(
  routes: Routes,
  at: Address,
  name: string,
  operation: string,
): Promise<Lock<ClusterRecord>> {
  const subject = clusterSubject(name);
  const fix = `Run \`slipway move ${name} --here\` first, or \`slipway move ${name} --abandon\` if its management cluster is lost.`;
  if (operation === 'state move' || (at.self && FROM_OUTSIDE.has(operation))) {
    const message = `"${name}" is managed by ${at.self ? 'itself' : 'a management cluster'}, which rules out ${operation}.`;
    throw new SlipwayError(message, { code: at.self ? 'OWN_CLUSTER' : 'CLUSTER_MANAGED', subject, fix });
  }
  const hub = await routes.open(at, name);
  let held: Lock<ClusterRecord> | undefined;
  try {
    const lock = (held = await hub.store.lock(name, operation).catch(outOfReach(hub, name)));
    const found = (await hub.store.read(name))?.value;
    if (!found) {
      const message = `"${name}" is no longer in ${hub.store.location}.`;
      const forget = `Run \`slipway move ${name} --abandon\` to forget that place.`;
      throw new SlipwayError(message, { code: 'STATE_MISSING', subject, fix: forget });
    }
    let known = { wish: wishOf(await hub.localized(found)), described: describedBy(found) };
    return {
      lost: lock.lost,
      copy: lock.copy,
      journal: (event) => lock.journal(event),
      pathOf: (file) => lock.pathOf(file),
      keepBundle: (file, content) => lock.keepBundle(file, content),
      async write(record, revision) {
        if (wishOf(record) !== known.wish && !found.handover) {
          const parcel = await pack(record, routes.variablesOf(name), await hub.credentials());
          await hub.putCredentials(parcel.credentials);
          await hub.putResource(parcel.spec, {});
          const allowed = allowedBy(parcel.spec);
          if (!at.trusted && fingerprint(allowed) !== fingerprint(at.allowed))
            await routes.note(
              name,
              { ...(await routes.pointers.read(name)), at: { ...at, allowed } },
              { location: hub.store.location, identity: await hub.identity() },
            );
          known = { wish: wishOf(record), described: describedBy(parcel.recordIn(folderIn(found) ?? hub.folder)) };
        }
        return lock.write({ ...record, ...known.described }, revision);
      },
      async publish(file, content) {
        // The way in must not expire while the cluster's own is renewed.
        if (file === 'kubeconfig' && at.self) await routes.pointers.keep(`${name}.kubeconfig`, content);
        return lock.publish(file, content);
      },
      async remove() {
        await hub.withdraw(found.id);
        await lock.remove();
        await rm(hub.localFolder, { recursive: true, force: true });
        await routes.note(name, {});
      },
      release: () => lock.release().finally(() => hub.close()),
    };
  } catch (error) {
    await held?.release();
    hub.close();
    throw error;
  }
}
