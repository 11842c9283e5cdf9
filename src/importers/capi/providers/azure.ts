import { type Draft, some } from '../../draft.ts';
import type { Field } from '../../field.ts';
import { absent, first, fromBase64, isBase64, settle } from '../fields.ts';
import type { Pool } from '../layout.ts';
import { referenceTo, secretIn } from '../secrets.ts';
import { cloudControllerOf, type Context, type Machines, type Provider } from './provider.ts';

function imageOf(image: Field): Draft {
  const [market, gallery] = [image.get('marketplace'), first(image, 'computeGallery', 'sharedGallery')];
  const texts = (field: Field, ...keys: string[]): (string | undefined)[] => keys.map((key) => field.get(key).text());
  if ([image.get('id'), market, gallery].filter((each) => each.filled).length > 1)
    image.refuse('must have only one of id, marketplace and a gallery', 'Keep one of them.');
  if (market.filled) return market.as(texts(market, 'publisher', 'offer', 'sku', 'version').join(':'));
  if (!gallery.filled) return image.get('id');
  const [subscription, group, own, name, version] = texts(
    gallery,
    'subscriptionID',
    'resourceGroup',
    'gallery',
    'name',
    'version',
  );
  const place = subscription
    ? `/subscriptions/${subscription}/resourceGroups/${group}/providers/Microsoft.Compute/galleries`
    : '/communityGalleries';
  return gallery.as(`${place}/${own}/images/${name}/versions/${version}`);
}

function identityOf(holder: Field): Draft {
  const [type, list] = [holder.get('identity'), holder.get('userAssignedIdentities')];
  const [own, ...others] = list.items();
  if (type.text() === 'UserAssigned' && !own)
    list.refuse('must be given for the identity type UserAssigned', 'Add one.');
  if (own && type.text() !== 'UserAssigned')
    type.refuse('must be UserAssigned, since there are such identities', 'Write UserAssigned.');
  for (const other of others) other.lose('shape', 'a machine gets one identity');
  if (type.text() === 'SystemAssigned') return type.as('system');
  return own?.as(
    own
      .get('providerID')
      .text()
      ?.replace(/^azure:\/*/, '/'),
  );
}

function diskOf(disk: Field, least: number, most: number): { sizeGiB: Field; type: Field } {
  const size = disk.get('diskSizeGB');
  const gigabytes = size.integer() ?? least;
  if (gigabytes < least || gigabytes > most)
    size.refuse(`must be from ${least} to ${most}`, 'Choose a size in that range.');
  for (const key of ['diskEncryptionSet', 'securityProfile'])
    disk.get('managedDisk').get(key).lose('security', "disks are encrypted with the platform's keys only");
  return { sizeGiB: size, type: disk.at('managedDisk.storageAccountType') };
}

function dataDiskOf(disk: Field): Draft {
  const draft = { name: disk.get('nameSuffix'), ...diskOf(disk, 4, 32767) };
  disk.get('lun').settle();
  if (disk.get('nameSuffix').peek() !== 'etcddisk') return disk.as(draft);
  disk.lose('minor', "etcd's data stays on the system disk", 'Choose a fast system disk.');
  return undefined;
}

function usersOf(key: Field): Draft[] {
  const encoded = key.text();
  if (encoded === undefined) return [];
  const text = isBase64(encoded) ? fromBase64(encoded).trim() : '';
  if (!/(^|\s)(ssh|ecdsa|sk)-\S+ +AAAA/.test(text))
    key.refuse('is not an SSH public key in base64', 'Encode the whole line of the .pub file with base64.');
  return [key.as({ name: 'capi', sshAuthorizedKeys: [text] })];
}

function machinesOf({ machine, isMachinePool, settings }: Pool): Machines {
  // A pool keeps some of a machine's settings beside its template.
  const outer = (isMachinePool && settings.at(-1)) || machine;
  settle(outer, 'location');
  machine.get('securityProfile').lose('security', 'Slipway sets no security profile on a machine');
  machine.get('vmExtensions').lose('shape', 'Slipway installs no VM extensions');
  const [os, spot] = [machine.at('osDisk.osType'), machine.get('spotVMOptions')];
  const { sizeGiB, type } = diskOf(machine.get('osDisk'), 1, 2048);
  const interfaces = machine.get('networkInterfaces').items();
  const subnets = [machine, ...interfaces].map((each) => each.get('subnetName')).filter((name) => name.filled);
  const price = spot.get('maxPrice');
  return {
    pool: isMachinePool || undefined,
    image: machine.at('image.marketplace.offer'),
    family: os.text() === 'Windows' ? os.as('windows') : undefined,
    users: usersOf(machine.get('sshPublicKey')),
    zones: [first(machine, 'failureDomain', 'availabilityZone.id')].filter((zone) => zone.filled),
    machine: {
      image: imageOf(machine.get('image')),
      size: machine.get('vmSize'),
      diskGiB: sizeGiB,
      diskType: type,
      dataDisks: some(machine.get('dataDisks').items().map(dataDiskOf).filter(Boolean)),
      networks: some(subnets.map((subnet) => ({ subnet }))),
      publicAddress: machine.get('allocatePublicIP'),
      identity: identityOf(outer),
      spot: spot.present ? spot.as({ maxPrice: price.text() === '-1' ? undefined : price }) : undefined,
      metadata: outer.get('additionalTags'),
    },
  };
}

function rangeOf(holder: Field): Draft {
  const [range = holder.get('cidrBlock'), ...others] = holder.get('cidrBlocks').items();
  for (const other of others) other.lose('shape', 'a network or subnet that Slipway makes has one range');
  return range;
}

function subnetsOf(subnets: Field): Record<string, Draft> {
  const subnetFor = (role: string): Field | undefined =>
    subnets.items().find((subnet) => [role, 'cluster'].includes(subnet.get('role').text() ?? ''));
  const [controlPlane, workers] = [subnetFor('control-plane'), subnetFor('node')];
  for (const subnet of subnets.items()) {
    subnet
      .at('securityGroup.securityRules')
      .or(subnet.at('securityGroup.ingressRule'))
      .lose(
        'security',
        'Slipway opens the API and SSH, to allowedRanges',
        'Set allowedRanges of the provider in a native spec.',
      );
    if (![controlPlane, workers].some((each) => each?.path.at(-1) === subnet.path.at(-1)))
      subnet.lose(
        'shape',
        'Slipway makes one subnet for the control planes and one for the workers',
        'Make it beforehand.',
      );
  }
  const draftOf = (subnet: Field | undefined): Draft =>
    subnet?.as({
      name: subnet.get('name'),
      range: rangeOf(subnet),
      securityGroup: subnet.at('securityGroup.name'),
      routeTable: subnet.at('routeTable.name'),
    });
  return { controlPlaneSubnet: draftOf(controlPlane), workerSubnet: draftOf(workers) };
}

function loginOf({ layout, objects, input }: Context): Record<string, Draft> {
  const reference = layout.infrastructure.get('identityRef');
  const identity = (objects.lookUp(reference, 'AzureClusterIdentity') ?? absent(reference)).get('spec');
  settle(identity, 'type', 'allowedNamespaces');
  if (reference.filled && !identity.present)
    reference.note(
      "is not in the file, so the login comes from Azure's usual variables",
      'Export AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.',
    );
  return {
    tenantId: identity.get('tenantID'),
    clientId: identity.get('clientID'),
    clientSecret: referenceTo(
      secretIn(objects, identity.get('clientSecret'), 'clientSecret'),
      'AZURE_CLIENT_SECRET',
      input,
    ),
  };
}

export const azure: Provider = {
  hasCloud: true,
  read(context) {
    const { layout } = context;
    const spec = layout.infrastructure;
    const [network, balancer] = [spec.at('networkSpec.vnet'), spec.at('networkSpec.apiServerLB')];
    if (spec.present && !spec.get('location').filled) spec.get('location').refuse('is missing', 'Name the region.');
    network.get('peerings').lose('shape', 'Slipway peers no networks', 'Make the network and its peerings beforehand.');
    spec.get('extendedLocation').lose('shape', 'Slipway does not use edge zones');
    const bastion = spec.at('bastionSpec.azureBastion');
    if (bastion.present)
      bastion
        .settle()
        .note('becomes a small jump host, not the Azure Bastion service', 'Remove it if you need neither.');
    const zones = spec
      .get('failureDomains')
      .settle()
      .entries()
      .filter(([, zone]) => zone.get('controlPlane').boolean())
      .map(([name]) => name);
    return {
      provider: {
        azure: {
          environment: spec.get('azureEnvironment'),
          subscriptionId: spec.get('subscriptionID'),
          ...loginOf(context),
          location: spec.get('location'),
          resourceGroup: spec.get('resourceGroup'),
          network: network.get('name'),
          networkResourceGroup: network.get('resourceGroup'),
          networkRange: rangeOf(network),
          ...subnetsOf(spec.at('networkSpec.subnets')),
          loadBalancer: balancer.get('type').text() === 'Internal' ? { internal: true } : undefined,
          bastion: bastion.present ? {} : undefined,
          metadata: spec.get('additionalTags'),
          cloudController: cloudControllerOf(layout),
        },
      },
      endpointType: 'provider',
      address: balancer.get('frontendIPs').items()[0]?.get('privateIP') ?? absent(spec),
      machinesOf: (pool) => ({
        ...machinesOf(pool),
        ...(pool === layout.controlPlane && zones.length > 0 && { zones }),
      }),
    };
  },
};
