import * as z from 'zod';
import { caFields, cidr, oneCa, textMap } from '../fields.ts';
import type { MachineField } from '../machine.ts';
import { allowedRanges, bastion, cloud, credential, flag, text } from './common.ts';

const subnet = z.strictObject({
  name: text('The name. A subnet that does not exist is made.'),
  range: cidr.optional().describe('The range, if it is made.'),
  securityGroup: text('The name of its network security group. One that does not exist is made.'),
  routeTable: text('The name of its route table. One that does not exist is made.'),
});

export const azure = z.strictObject({
  environment: text('The cloud. By default `AzurePublicCloud`.'),
  subscriptionId: text('The subscription. By default `$AZURE_SUBSCRIPTION_ID`.'),
  tenantId: text('The tenant. By default `$AZURE_TENANT_ID`.'),
  clientId: text('The service principal or managed identity. By default `$AZURE_CLIENT_ID`.'),
  clientSecret: credential("Its secret. With none, Azure's usual chain of credentials is tried.", 'AZURE_CLIENT_SECRET'),
  location: text('The region. By default `$AZURE_LOCATION`.'),
  resourceGroup: text("The resource group. By default one with the cluster's name. One that exists is never deleted."),
  network: text('The virtual network. One that does not exist is made.'),
  networkResourceGroup: text('The resource group of the virtual network, if it is another.'),
  networkRange: cidr.optional().describe('The range of the virtual network, if it is made.'),
  controlPlaneSubnet: subnet.optional().describe('The subnet of the control planes and etcd.'),
  workerSubnet: subnet.optional().describe('The subnet of the workers.'),
  loadBalancer: z
    .strictObject({ internal: flag('Give the API no public address.') })
    .optional()
    .describe('The load balancer in front of the API.'),
  allowedRanges,
  bastion,
  metadata: textMap.describe('Tags for all that is made.'),
  ...caFields('A CA to trust besides the usual ones, such as that of a proxy that opens TLS.'),
  ...cloud,
}).superRefine(oneCa);

export const azureMachine: readonly MachineField[] = [
  'image', 'size', 'diskGiB', 'diskType', 'dataDisks', 'networks', 'publicAddress', 'securityGroups', 'placement', 'identity', 'spot', 'metadata',
];
