// Checks of where the cluster is, and of what its account may do there.
import { findingOf } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import type { ProviderContext } from '../provider.ts';
import { unlessForbidden } from './api.ts';
import { type Reference, uuidIn } from './directory.ts';
import { isNfsName, nfsNames } from './nfs.ts';
import { fault, FIELD, PLACE, placeOf, settingsOf, vAppNameOf, warning } from './settings.ts';
import type { Site } from './site.ts';
import { type FoundVApp, leaseFinding, leaseOf, vmsIn } from './vapp.ts';
import { EXTRA_CONFIG_RIGHT } from './vms.ts';
import { attribute, numberAt, textAt } from './xml.ts';

interface Session {
  readonly org: Reference;
  readonly roleRefs?: readonly Reference[] | null;
}

/** Stores where the cluster is, before anything is made there. */
export async function rememberPlace({ context, directory }: Site, signal: AbortSignal): Promise<void> {
  for (const key of PLACE) await context.remember(`place/${key}`, placeOf(context, key));
  await context.remember('place/vApp', vAppNameOf(context));
  await context.remember('place/network', (await directory.clusterNetwork(signal)).name);
}

export function placeFindings(context: ProviderContext): Finding[] {
  const findings: Finding[] = [];
  for (const key of [...PLACE, 'vApp'] as const) {
    try {
      const [now, was] = [key === 'vApp' ? vAppNameOf(context) : placeOf(context, key), context.recall(`place/${key}`)];
      // A site can get another address, and still be the same site.
      if (key === 'server' || was === undefined || was === now) continue;
      const message = `${FIELD}.${key} cannot change: the cluster is in "${was}".`;
      findings.push(fault('FIELD_IMMUTABLE', message, 'Undo the edit, or delete the cluster and create it anew.'));
    } catch (error) {
      findings.push(findingOf(error));
    }
  }
  return findings;
}

/** Only an administrator may read roles, so this often tells nothing. A missing right then shows at the first VM. */
async function rightFindings({ api }: Site, { roleRefs }: Session, signal: AbortSignal): Promise<Finding[]> {
  const lists = await Promise.all(
    (roleRefs ?? []).map(({ id }) =>
      unlessForbidden(
        api.list<Reference>(`/cloudapi/1.0.0/roles/${id}/rights`, {}, 'list the rights of a role', signal),
      ),
    ),
  );
  const mayLack =
    lists.length > 0 &&
    lists.every((rights) => rights?.every(({ name = '' }) => !/Preserve All Extra ?Config/i.test(name)));
  const message = `The user's role lacks the right "${EXTRA_CONFIG_RIGHT}", without which a VM gets no user data.`;
  return mayLack
    ? [warning('VCD_RIGHT_MISSING', message, 'Have it published to the organization and added to the role.')]
    : [];
}

export async function accountFindings(
  site: Site,
  found: FoundVApp | undefined,
  making: boolean,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { api, context, directory } = site;
  const findings: Finding[] = [];
  const [was, { name: network }] = [context.recall('place/network'), await directory.clusterNetwork(signal)];
  if (was !== undefined && was !== network) {
    const message = `The control planes' network cannot change: the endpoint is on "${was}".`;
    findings.push(fault('FIELD_IMMUTABLE', message, 'Undo the edit, or delete the cluster and create it anew.'));
  }
  const surplus = vmsIn(found?.entity)
    .map((vm) => attribute(vm, 'name'))
    .filter((name) => isNfsName(context, name) && !nfsNames(context).includes(name));
  if (surplus.length > 0) {
    const message = `${FIELD}.nfs.count is ${settingsOf(context).nfs?.count ?? 0}, and an NFS server is never removed by a count: ${surplus.join(', ')}.`;
    findings.push(
      fault('NFS_SERVER_SURPLUS', message, 'Save its data and delete the VM in Cloud Director, or undo the edit.'),
    );
  }
  if (leaseOf(found?.entity) > 0) findings.push(leaseFinding(leaseOf(found?.entity)));
  if (!making) return findings;
  const vdc = await directory.vdc(signal);
  if (textAt(vdc, 'IsEnabled') === 'false')
    findings.push(
      fault('VDC_DISABLED', `The virtual data center "${attribute(vdc, 'name')}" is disabled.`, 'Have it enabled.'),
    );
  const session = await api.json<Session>('/cloudapi/1.0.0/sessions/current', 'show the session', signal);
  const path = `/api/admin/org/${uuidIn(session.org.id)}/settings/vAppLeaseSettings`;
  const longest = found
    ? 0
    : numberAt(await unlessForbidden(api.xml(path, 'show the lease policy', signal)), 'DeploymentLeaseSeconds');
  return [
    ...findings,
    ...(longest > 0 ? [leaseFinding(longest)] : []),
    ...(await rightFindings(site, session, signal)),
  ];
}
