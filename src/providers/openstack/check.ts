import { addressFindings } from '../../guest/addresses.ts';
import { notFound } from '../../guest/names.ts';
import { madeRequests } from '../../guest/requests.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { endpointType, type Group } from '../../spec/schema.ts';
import { familyOf, hasHostBits, networkOf, overlaps } from '../../util/cidr.ts';
import { fitFindings, formFindings, volumeFindings, zoneFindings } from './check-machines.ts';
import { type Cloud, owned } from './cloud.ts';
import { allowsPairs } from './infrastructure.ts';
import { instancesOf, ownServers } from './instances.ts';
import { into } from './lookup.ts';
import { bastionName, fault, SUBJECT, warning } from './names.ts';
import { type Batch, quotaFindings } from './quota.ts';
import { BALANCERS, PORTS, PROVIDERS, type Resource, SUBNETS, VOLUME_TYPES } from './resources.ts';
import { bastionOf, type Kin, shapeOf } from './shape.ts';
import { API_PORT, isPublic, madeGroups, type Site, siteOf } from './site.ts';

const FIELD = 'spec.provider.openstack';

const unused = (field: string, why: string): Finding =>
  fault('FIELD_UNSUPPORTED', `${FIELD}.${field} ${why}.`, 'Remove it.');

async function* loginFindings({ api, settings, context }: Cloud): AsyncGenerator<Finding> {
  const { authUrl, tls, credential } = await api.login();
  if (tls.insecureSkipVerify || authUrl.startsWith('http:')) {
    const why = authUrl.startsWith('http:') ? `${authUrl} is plain HTTP` : "The cloud's certificates are not verified";
    yield warning(
      'TLS_UNVERIFIED',
      `${why}, so others on the way can read the credentials.`,
      `Use https, and name the cloud's CA in ${FIELD}.caFile.`,
    );
  }
  const isInstalled =
    [undefined, true].some((value) => value === settings.cloudController) || settings.csi?.enabled !== false;
  if (credential.method === 'password' && isInstalled && !settings.cloudConfig) {
    yield warning(
      'PASSWORD_IN_CLUSTER',
      "The user's password goes into a Secret of the cluster, for the cloud controller and the storage driver.",
      'Log in with an application credential, which is bound to the project and can be revoked alone.',
      clusterSubject(context.cluster.metadata.name),
    );
  }
}

function* settingFindings(cloud: Cloud, site: Site | undefined): Generator<Finding> {
  const { settings } = cloud;
  const { endpoint, controlPlane, network } = cloud.context.cluster.spec;
  const { loadBalancer, allowedRanges } = settings;
  if (!site || site.borrowed) {
    for (const field of ['subnetRange', 'nameservers'] as const)
      if (settings[field])
        yield unused(field, 'is for a subnet that Slipway makes, and the cluster is on an existing one');
  }
  if (loadBalancer?.enabled && endpoint && endpointType(endpoint) !== 'provider')
    yield unused('loadBalancer', `cannot go with an endpoint of the type ${endpointType(endpoint)}`);
  else if (loadBalancer?.provider && !loadBalancer.enabled)
    yield unused('loadBalancer.provider', 'has no effect while the load balancer is off');
  if (allowedRanges?.api && controlPlane.hosts && site?.front?.kind !== 'balancer')
    yield unused(
      'allowedRanges.api',
      'cannot be enforced for control planes and an endpoint that Slipway does not make',
    );
  if (!site) return;

  const { range, borrowed, front } = site;
  if ([range, ...network.pods].some((each) => familyOf(each) === 'ipv6'))
    yield fault(
      'IPV6_UNSUPPORTED',
      'The machines that Slipway makes on OpenStack have IPv4 only.',
      'Use IPv4 ranges and an IPv4 subnet.',
    );
  if (hasHostBits(range))
    yield fault('FIELD_UNSUPPORTED', `${FIELD}.subnetRange has host bits.`, `Write ${networkOf(range)}.`);
  for (const other of [...network.pods, ...network.services].filter((each) => overlaps(each, range))) {
    const fix = `Change spec.network${borrowed ? '' : `, or ${FIELD}.subnetRange`}.`;
    yield fault('CIDR_OVERLAP', `The subnet ${range} overlaps the cluster's range ${other}.`, fix);
  }
  if (front?.kind === 'port' && controlPlane.hosts) {
    const fix = 'Set spec.endpoint to an address that leads to the control planes.';
    yield fault(
      'ENDPOINT_UNUSABLE',
      'Without Octavia, Slipway can give an address only to control planes that it makes.',
      fix,
    );
  } else if (front?.kind === 'port' && (endpoint?.port ?? API_PORT) !== API_PORT)
    yield fault(
      'ENDPOINT_UNUSABLE',
      `Without a load balancer, the API is on port ${API_PORT}.`,
      'Remove spec.endpoint.port.',
    );
  if (borrowed?.network.port_security_enabled === false) {
    const message = `The network ${borrowed.network.name} has no port security, so every port of the machines is open to whatever reaches it.`;
    yield (allowedRanges ? fault : warning)(
      'PORTS_UNFILTERED',
      message,
      'Turn its port security on, or filter elsewhere and give no allowedRanges.',
    );
  }
  if (!borrowed && !settings.bastion && !settings.ssh?.jump?.length) {
    for (const { name } of madeGroups(cloud).filter(({ group }) => !isPublic(cloud, site, group))) {
      const message = `The machines of ${name} have no floating IP, and Slipway reaches them only from inside their network.`;
      yield warning('MACHINES_PRIVATE', message, `Unless it runs there, add ${FIELD}.bastion.`);
    }
  }
}

async function* cloudFindings(cloud: Cloud, site: Site | undefined): AsyncGenerator<Finding> {
  const { api, settings, signal } = cloud;
  const { keyPair, loadBalancer, csi } = settings;
  const absent = (
    code: Uppercase<string>,
    what: string,
    name: string,
    field: string,
    all: readonly Partial<Resource>[],
  ): Finding[] =>
    all.some((each) => each.name === name || each.id === name)
      ? []
      : [
          notFound({
            code,
            what,
            name,
            field: `${FIELD}.${field}`,
            candidates: all.flatMap((each) => each.name ?? []),
            subject: SUBJECT,
          }),
        ];
  if (keyPair) {
    const reply = await api.send({ service: 'compute', path: 'os-keypairs', purpose: 'list the key pairs' }, signal);
    const pairs = reply.json<{ keypairs: { keypair: { name: string } }[] }>().keypairs.map((each) => each.keypair);
    yield* absent('KEY_PAIR_NOT_FOUND', 'key pair', keyPair, 'keyPair', pairs);
  }
  if (csi?.enabled !== false && !(await api.has('block-storage', signal)))
    yield fault(
      'SERVICE_MISSING',
      'The cloud has no Cinder in this region, which the storage driver needs.',
      `Set ${FIELD}.csi.enabled to false.`,
    );
  else if (csi?.enabled && csi.diskType)
    yield* absent(
      'VOLUME_TYPE_NOT_FOUND',
      VOLUME_TYPES.noun,
      csi.diskType,
      'csi.diskType',
      await api.list(VOLUME_TYPES, {}, signal),
    );
  if (!site) return;

  const { front, borrowed, range } = site;
  const balancers = front?.kind === 'balancer' ? await owned(cloud, BALANCERS) : [];
  if (front?.kind === 'balancer' && loadBalancer?.provider && balancers.length === 0)
    yield* absent(
      'LOAD_BALANCER_PROVIDER_NOT_FOUND',
      PROVIDERS.noun,
      loadBalancer.provider,
      'loadBalancer.provider',
      await api.list(PROVIDERS, {}, signal),
    );
  const [made] = await owned(cloud, SUBNETS);
  if (made && made.cidr !== range)
    yield fault(
      'NETWORK_CHANGED',
      `The cluster's subnet is ${made.cidr}, and cannot become ${range}.`,
      `Undo the change of ${FIELD}.subnetRange.`,
    );
  if (!borrowed || !front) return;
  if (
    front.kind === 'port' &&
    borrowed.network.port_security_enabled !== false &&
    !(await allowsPairs(cloud, borrowed))
  ) {
    const message = `The network ${borrowed.network.name} is another project's, so the control planes may not share an address on it.`;
    yield fault(
      'ENDPOINT_UNUSABLE',
      message,
      "Use Octavia, a load balancer of your own, or a network of the project's.",
    );
  }
  const query = { network_id: borrowed.network.id, fixed_ips: `ip_address=${front.address}` };
  const [holder] = front.address ? await api.list(PORTS, query, signal) : [];
  if (holder && holder.description !== cloud.marks.description && holder.id !== balancers[0]?.vip_port_id)
    yield fault(
      'FLOATING_ADDRESS_IN_USE',
      `The endpoint ${front.address} belongs to the port ${holder.id}.`,
      'Choose a free address.',
    );
}

/** Only what is still to be made is looked at, so an image that is long gone stops nothing. */
function pending(cloud: Cloud, existing: ReadonlySet<string>): { kin: Kin; names: string[]; group?: Group }[] {
  const requests = madeRequests(cloud.context).filter(
    ({ name, leaving, identity }) => !leaving && !identity && !existing.has(name),
  );
  const groups = madeGroups(cloud).map(({ name, role, group }) => ({
    kin: { name, role, machine: group.machine },
    names: requests.filter(({ groupName }) => groupName === name).map((request) => request.name),
    group,
  }));
  const kin = bastionOf(cloud);
  const bastion = kin && !existing.has(bastionName(cloud.marks)) ? [{ kin, names: [bastionName(cloud.marks)] }] : [];
  return [...groups, ...bastion].filter(({ names }) => names.length > 0);
}

export async function check(cloud: Cloud, findings: Finding[]): Promise<void> {
  for (const { name, role, group } of madeGroups(cloud))
    findings.push(...formFindings({ name, role, machine: group.machine }));
  findings.push(...addressFindings(cloud.context));
  for await (const finding of loginFindings(cloud)) findings.push(finding);
  const before = findings.length;
  const site = await siteOf(cloud).catch(into(findings));
  if (findings.length === before) findings.push(...settingFindings(cloud, site));
  for await (const finding of cloudFindings(cloud, site)) findings.push(finding);

  const existing = new Set((await instancesOf(cloud, await ownServers(cloud))).map(({ name }) => name));
  if (!cloud.settings.bastion && existing.has(bastionName(cloud.marks))) {
    const message = 'The bastion cannot be taken away, since the machines are reached through it.';
    findings.push(fault('BASTION_REMOVED', message, `Put ${FIELD}.bastion back.`));
  }
  const batches: Batch[] = [];
  for (const { kin, names, group } of pending(cloud, existing)) {
    const shape = await shapeOf(cloud, kin, findings);
    if (shape) findings.push(...fitFindings(kin, shape, site, group));
    findings.push(...(await zoneFindings(cloud, kin, group?.zones ?? [])), ...(await volumeFindings(cloud, kin)));
    batches.push({ kin, names, shape, isPublic: !group || isPublic(cloud, site ?? {}, group) });
  }
  findings.push(...(await quotaFindings(cloud, batches, site)));
}
