import { deepEqual } from 'node:assert/strict';
import { apply } from '../../../src/operations/apply.ts';
import { deleteCluster } from '../../../src/operations/delete.ts';
import { ignoring } from '../../../src/util/files.ts';
import type { Action } from '../command.ts';
import { heldMachines, NAME } from '../invariants.ts';
import type { Site } from '../site.ts';

/** The machines' names, without the cluster's. */
const namesIn = (site: Site): string[] => heldMachines(site).map(({ name }) => name.slice(NAME.length + 1));

export const has = (names: string) => (site: Site) => deepEqual(namesIn(site).sort().join(' '), names);

export const runs = (version: string) => (site: Site) =>
  deepEqual(new Set(heldMachines(site).map(({ kubelet }) => kubelet?.version.slice(0, 4))), new Set([version]));

export const mending: Action = (context) => apply(context, { name: NAME });

export const deleting: Action = (context) => deleteCluster(context, NAME).catch(ignoring('CLUSTER_NOT_FOUND'));
