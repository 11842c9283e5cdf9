import type { ReleaseRequest } from '../release/index.ts';
import type { Architecture } from '../release/release.ts';
import { providerName } from '../spec/groups.ts';
import type { ClusterRecord } from '../state/record.ts';

type Wanted = Pick<ClusterRecord, 'cluster' | 'attachments' | 'version' | 'releaseSource'>;

/** The release that a cluster needs, and the mirrors to fetch it from. */
export function releaseRequest(wanted: Wanted, architecture: Architecture): ReleaseRequest {
  const { spec } = wanted.cluster;
  const { mirrors, caFile } = spec.release;
  const ca = caFile && Buffer.from(wanted.attachments[caFile] ?? '', 'base64').toString();
  return {
    source: wanted.releaseSource,
    version: wanted.version,
    architecture,
    nodeBase: providerName(spec) === 'local',
    mirrors,
    ...(ca && { ca }),
  };
}
