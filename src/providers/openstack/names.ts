import { SlipwayError } from '../../model/error.ts';
import type { Finding, Subject } from '../../model/finding.ts';

export const SUBJECT: Subject = { kind: 'Provider', name: 'openstack' };

/** How one cluster's resources are told from all others. Each mark is set by the call that creates the resource. */
export interface Marks {
  readonly cluster: string;
  /** On all of Neutron's and Octavia's resources, whose tags would take a second call. */
  readonly description: string;
  /** On servers. */
  readonly idTag: string;
  readonly nameTag: string;
  /** Begins the names of server groups, which have nothing but a name. The controllers know the cluster by it too. */
  readonly unique: string;
}

export const ID_TAG = 'slipway-id=';

export const marksOf = (cluster: string, id: string): Marks => ({
  cluster,
  description: `Slipway cluster ${cluster}, id ${id}`,
  idTag: ID_TAG + id,
  nameTag: `slipway-cluster=${cluster}`,
  unique: `${cluster}-${id}`,
});

export const bastionName = ({ cluster }: Marks): string => `${cluster}-bastion`;

export const idInDescription = (description: string): string | undefined =>
  /^Slipway cluster \S+, id (\S+)$/.exec(description)?.[1];

export const fault = (code: Uppercase<string>, message: string, fix: string, subject: Subject = SUBJECT): Finding => ({
  code,
  severity: 'error',
  subject,
  message,
  fix,
});

export const warning = (code: Uppercase<string>, message: string, fix: string, subject?: Subject): Finding => ({
  ...fault(code, message, fix, subject),
  severity: 'warning',
});

export const failure = (...[code, message, fix, subject = SUBJECT]: Parameters<typeof fault>): SlipwayError =>
  new SlipwayError(message, { code, fix, subject });
