export interface Removal {
  /** The first minor that does not serve it. */
  readonly removedIn: string;
  readonly successor: string;
}

/** By group and version. An API server's own word on the release comes first; only this table knows the successor. */
export const REMOVALS: Readonly<Record<string, Removal>> = {
  'flowcontrol.apiserver.k8s.io/v1beta2': { removedIn: '1.29', successor: 'v1' },
  'flowcontrol.apiserver.k8s.io/v1beta3': { removedIn: '1.32', successor: 'v1' },
  // The rest are served only where they were turned on with --runtime-config.
  'authentication.k8s.io/v1beta1': { removedIn: '1.33', successor: 'v1' },
  'admissionregistration.k8s.io/v1beta1': { removedIn: '1.34', successor: 'v1' },
  'networking.k8s.io/v1beta1': { removedIn: '1.37', successor: 'v1' },
  'storage.k8s.io/v1beta1': { removedIn: '1.37', successor: 'v1' },
};
