import { notFound } from '../../guest/names.ts';
import type { Finding } from '../../model/finding.ts';
import type { Soap } from './api/soap.ts';
import { Ref } from './api/xml.ts';
import { SUBJECT } from './settings.ts';

/** The ids of the storage policies, by name. */
export type Policies = ReadonlyMap<string, string>;

export async function readPolicies(soap: Soap, signal: AbortSignal): Promise<Policies> {
  const common = { purpose: 'list its storage policies', repeatable: true };
  const service = new Ref('PbmServiceInstance', 'ServiceInstance');
  const [content] = await soap.call({ ...common, on: service, method: 'PbmRetrieveServiceContent' }, signal);
  const on = content?.get('profileManager')?.asRef ?? service;
  const query = { resourceType: { resourceType: 'STORAGE' }, profileCategory: 'REQUIREMENT' };
  const ids = await soap.call({ ...common, on, method: 'PbmQueryProfile', fields: query }, signal);
  if (ids.length === 0) return new Map();
  const profileIds = ids.map((id) => ({ uniqueId: id.text('uniqueId') }));
  const profiles = await soap.call({ ...common, on, method: 'PbmRetrieveContent', fields: { profileIds } }, signal);
  return new Map(profiles.map((each) => [each.text('name') ?? '', each.text('profileId.uniqueId') ?? '']));
}

export const policyId = (policies: Policies, name: string): string | undefined =>
  policies.get(name) ?? [...policies.values()].find((id) => id === name);

export const missingPolicy = (policies: Policies, name: string, field: string): Finding =>
  notFound({
    code: 'VSPHERE_POLICY_NOT_FOUND',
    what: 'storage policy',
    name,
    field,
    candidates: policies.keys(),
    subject: SUBJECT,
  });
