import { type Idle, ignoredBy } from '../idle-flags.ts';

const BY_NAME = 'Slipway finds the cluster by its name, in its own state';
const DEADLINES = ['each step has a deadline of its own', 'Use --timeout to limit the whole command.'] as const;
const RECENT = 'the bundle holds the most recent lines of each log';

export const VERBOSITY: Idle = [
  '-v, --verbosity <LEVEL>',
  'progress has one level',
  'SLIPWAY_DEBUG=1 adds stack traces.',
];
export const WORKLOAD_KUBECONFIG: Idle = ['-w, --w-config <FILE>', BY_NAME];
export const FORCE_CLEANUP: Idle = ['--force-cleanup', 'there is no bootstrap cluster, and a repeated command resumes'];

export const MANAGEMENT: readonly Idle[] = [
  ['--kubeconfig <FILE>', 'no management cluster is needed'],
  ['--bundles-override <FILE>', 'Slipway has no bundles', 'Choose where Kubernetes comes from with --release-source.'],
];

export const CHANGE: readonly Idle[] = [
  FORCE_CLEANUP,
  ['--skip-validations <NAMES>', 'every check runs'],
  ['--control-plane-wait-timeout <DURATION>', ...DEADLINES],
  ['--external-etcd-wait-timeout <DURATION>', ...DEADLINES],
  ['--per-machine-wait-timeout <DURATION>', ...DEADLINES],
  ['--no-timeouts', ...DEADLINES],
];

export const CREATE: readonly Idle[] = [
  ['--skip-ip-check', 'every check runs'],
  ['--install-packages <FILE>', 'curated packages are NOT installed', 'Install their charts with `slipway install`.'],
];

export const BUNDLE: readonly Idle[] = [
  ['--since <DURATION>', RECENT],
  ['--since-time <TIME>', RECENT],
  ['--bundle-config <FILE>', 'Slipway has its own collectors'],
  ['--bundles-manifest <FILE>', 'collecting needs no images'],
  ['--audit-logs', 'the bundle holds no audit log', 'Read it on a control plane with `slipway exec`.'],
];

/** Hidden in EKS Anywhere too. */
export const BMC_RPC: readonly Idle[] = [
  ...['consumer-url', 'http-content-type', 'http-method', 'timestamp-header', 'static-headers', 'sig-header-name']
    .concat('sig-included-payload-headers', 'hmac-secrets', 'custom-payload', 'custom-payload-dot-location')
    .map((name) => `${name} <VALUE>`),
  'append-algo-to-header-disabled',
  'prefix-sig-disabled',
].map((name) => [`--tinkerbell-bmc-${name}`, "Slipway has no RPC client for BMCs, and uses the CSV's logins"]);

export const ignored: ReturnType<typeof ignoredBy> = ignoredBy('eksa');
