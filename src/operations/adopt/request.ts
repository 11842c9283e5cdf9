import type { Finding } from '../../model/finding.ts';
import type { NodeHint } from '../../providers/provider.ts';
import type { ReleaseSource } from '../../release/release.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { ClusterSpec, HostEntry } from '../../spec/schema.ts';
import type { ClusterRecord } from '../../state/record.ts';

export type Login = NonNullable<ClusterSpec['provider']['ssh']>;

export interface AdoptRequest {
  readonly name?: string | undefined;
  /** It says how the machines are reached and grouped, and is compared with what runs. */
  readonly spec?: LoadedSpec | undefined;
  /** One must be a control plane. With none here or in the spec, the cluster is looked for among local containers. */
  readonly hosts?: readonly string[] | undefined;
  /** On top of the spec's. Its paths are absolute. */
  readonly login?: Partial<Login> | undefined;
  /** Workers that stay in the cluster, and that Slipway leaves alone. */
  readonly leaveOut?: readonly string[] | undefined;
  readonly releaseSource?: ReleaseSource | undefined;
  /** Go on although another manager is active. */
  readonly takeOver?: boolean | undefined;
  /** Only read and check. */
  readonly dryRun?: boolean | undefined;
  /** Hands the spec to the user before anything else is written, and says where it is. It may be called again. */
  keepSpec?(text: string, name: string): Promise<string>;
}

/** A record that has been worked out from the machines, and not yet stored. */
/** The VMs of a cluster that another tool made, which are to become the provider's. */
export interface Binding {
  /** The same cluster, with all its machines as hosts. */
  readonly asHosts: ClusterRecord;
  readonly entries: ReadonlyMap<string, { readonly hint: NodeHint; readonly entry: HostEntry }>;
}

export interface Candidate {
  readonly binding?: Binding | undefined;
  readonly record: ClusterRecord;
  readonly findings: readonly Finding[];
}
