import * as z from 'zod';
import { oneOf } from '../fields.ts';
import type { MachineField } from '../machine.ts';
import { azure, azureMachine } from './azure.ts';
import { cloudDirector, cloudDirectorMachine } from './cloud-director.ts';
import { local } from './local.ts';
import { metal, metalMachine } from './metal.ts';
import { openstack, openstackMachine } from './openstack.ts';
import { ssh } from './ssh.ts';
import { vsphere, vsphereMachine } from './vsphere.ts';

export const PROVIDERS = ['local', 'ssh', 'vsphere', 'metal', 'openstack', 'azure', 'cloudDirector'] as const;
export type ProviderName = (typeof PROVIDERS)[number];

/** The fields of a group's `machine` that each provider takes. */
export const MACHINE_FIELDS: Readonly<Record<ProviderName, readonly MachineField[]>> = {
  local: ['mounts', 'ports'],
  ssh: [],
  vsphere: vsphereMachine,
  metal: metalMachine,
  openstack: openstackMachine,
  azure: azureMachine,
  cloudDirector: cloudDirectorMachine,
};

/** `local:` with nothing after it chooses that provider. */
const nullAsEmpty = (value: unknown): unknown => (value === null ? {} : value);

export const provider = z
  .strictObject({
    local: z.preprocess(nullAsEmpty, local).optional().describe('Containers on this computer.'),
    ssh: z.preprocess(nullAsEmpty, ssh).optional().describe('Existing hosts. Each host may override the login.'),
    vsphere: z.preprocess(nullAsEmpty, vsphere).optional().describe('VMware vSphere.'),
    metal: z.preprocess(nullAsEmpty, metal).optional().describe('Bare metal, installed over the network.'),
    openstack: z.preprocess(nullAsEmpty, openstack).optional().describe('OpenStack.'),
    azure: z.preprocess(nullAsEmpty, azure).optional().describe('Microsoft Azure.'),
    cloudDirector: z.preprocess(nullAsEmpty, cloudDirector).optional().describe('VMware Cloud Director.'),
  })
  .superRefine(oneOf(PROVIDERS));
