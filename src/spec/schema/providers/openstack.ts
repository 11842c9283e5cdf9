import * as z from 'zod';
import { cidr, lines, oneCa } from '../fields.ts';
import type { MachineField } from '../machine.ts';
import { allowedRanges, bastion, cloud, credential, flag, text, tls } from './common.ts';

export const openstack = z
  .strictObject({
    cloud: text('The entry of `clouds.yaml`, which gives whatever is left out here. By default `$OS_CLOUD`.'),
    cloudsFile: text('The `clouds.yaml` to read. By default it is looked for where the `openstack` command looks.'),
    authUrl: text('The URL of Keystone. By default `$OS_AUTH_URL`.'),
    region: text('The region. By default `$OS_REGION_NAME`.'),
    project: text('The name or id of the project. By default `$OS_PROJECT_ID` or `$OS_PROJECT_NAME`.'),
    domain: text('The domain of the user and the project. By default `$OS_USER_DOMAIN_NAME` or `$OS_DOMAIN_NAME`.'),
    username: credential('The user.', 'OS_USERNAME'),
    password: credential('The password.', 'OS_PASSWORD'),
    applicationCredentialId: credential('An application credential, instead.', 'OS_APPLICATION_CREDENTIAL_ID'),
    applicationCredentialSecret: credential('Its secret.', 'OS_APPLICATION_CREDENTIAL_SECRET'),
    ...tls,
    network: text('An existing network. By default one is made, with a subnet and a router.'),
    subnet: text('An existing subnet.'),
    router: text('An existing router.'),
    subnetRange: cidr.optional().describe('The range of the subnet that is made.'),
    nameservers: lines.describe('The DNS servers of the subnet that is made.'),
    externalNetwork: text('The network of floating addresses. By default the only external one.'),
    keyPair: text('A key pair of the project that may log in to the machines too.'),
    loadBalancer: z
      .strictObject({
        enabled: z.boolean().default(true).describe('Use Octavia. Otherwise the API gets a floating address.'),
        internal: flag('Give the API no address on the external network.'),
        provider: text("Octavia's provider, such as `amphora` or `ovn`."),
      })
      .optional()
      .describe('What stands in front of the API. By default Octavia, if the cloud has it.'),
    allowedRanges,
    bastion,
    ...cloud,
  })
  .superRefine(oneCa);

export const openstackMachine: readonly MachineField[] = [
  'image', 'size', 'diskGiB', 'diskType', 'dataDisks', 'networks', 'publicAddress', 'securityGroups', 'placement', 'antiAffinity', 'configDrive', 'tags', 'metadata',
];
