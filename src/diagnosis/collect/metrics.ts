import type { EtcdState, WebhookCalls } from '../snapshot.ts';

interface Sample {
  readonly labels: string;
  readonly value: number;
}

/** The samples of one metric in Prometheus' text format. */
function samples(text: string, name: string): Sample[] {
  const lines = text.matchAll(new RegExp(`^${name}(?:\\{(.*)\\})? (\\S+)$`, 'gm'));
  return [...lines].map(([, labels = '', value]) => ({ labels, value: Number(value) }));
}

const label = ({ labels }: Sample, name: string): string | undefined =>
  new RegExp(`(?:^|,)${name}="([^"]*)"`).exec(labels)?.[1];

const total = (some: readonly Sample[]): number => some.reduce((sum, { value }) => sum + value, 0);

/** The upper bound of the bucket that holds the 99th percentile, over all series. Past the last bucket, that one's. */
function p99(text: string, name: string): number | undefined {
  const buckets = samples(text, `${name}_bucket`);
  const upTo = (bound: string): number => total(buckets.filter((sample) => label(sample, 'le') === bound));
  const count = upTo('+Inf');
  if (count === 0) return undefined;
  const bounds = [...new Set(buckets.map((sample) => label(sample, 'le') ?? ''))].filter((bound) => bound !== '+Inf');
  return Number(bounds.find((bound) => upTo(bound) >= count * 0.99) ?? bounds.at(-1));
}

export function etcdMetrics(text: string): EtcdState['metrics'] {
  const one = (name: string): number | undefined => samples(text, `etcd_${name}`)[0]?.value;
  const leader = one('server_has_leader');
  return {
    walFsyncP99Seconds: p99(text, 'etcd_disk_wal_fsync_duration_seconds'),
    walFsyncCount: one('disk_wal_fsync_duration_seconds_count'),
    backendCommitP99Seconds: p99(text, 'etcd_disk_backend_commit_duration_seconds'),
    peerRoundTripP99Seconds: p99(text, 'etcd_network_peer_round_trip_time_seconds'),
    quotaBytes: one('server_quota_backend_bytes'),
    dbSizeBytes: one('mvcc_db_total_size_in_bytes'),
    dbSizeInUseBytes: one('mvcc_db_total_size_in_use_in_bytes'),
    leaderChanges: one('server_leader_changes_seen_total'),
    hasLeader: leader === undefined ? undefined : leader === 1,
  };
}

export function webhookCalls(text: string): WebhookCalls[] {
  const metric = (name: string): Sample[] => samples(text, `apiserver_admission_webhook_${name}`);
  const counts = metric('admission_duration_seconds_count');
  const sums = metric('admission_duration_seconds_sum');
  const open = metric('fail_open_count');
  const names = new Set(counts.map((sample) => label(sample, 'name') ?? ''));
  return [...names]
    .filter((name) => !name.endsWith('.proof.slipway.dev'))
    .map((name) => {
      const of = (some: readonly Sample[]): number => total(some.filter((sample) => label(sample, 'name') === name));
      return { name, count: of(counts), totalSeconds: of(sums), failedOpen: of(open) };
    });
}
