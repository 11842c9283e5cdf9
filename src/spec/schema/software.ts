import * as z from 'zod';
import { caFields, cidr, complaint, component, dnsLabel, dnsName, isHost, kubelet, staticPod, line, oneCa, oneOf, secretRef, url } from './fields.ts';
import { placedSecrets, template } from './templates.ts';

export const NAMED_ADDONS: readonly string[] = ['cert-manager', 'metrics-server', 'local-path-storage'];

const oidc = z.strictObject({
  issuerUrl: url(['https']).describe('The HTTPS URL of the issuer.'),
  clientId: line.describe('The client that tokens must be issued for.'),
  usernameClaim: line.optional().describe('The claim that holds the user name.'),
  usernamePrefix: z.string().optional().describe('Put before each user name.'),
  groupsClaim: line.optional().describe('The claim that holds the groups.'),
  groupsPrefix: z.string().optional().describe('Put before each group name.'),
  requiredClaims: z.record(line, z.string()).default({}).describe('Claims that a token must have, with their values.'),
  ...caFields("The CA that signed the issuer's certificate."),
}).superRefine(oneCa);

const audit = z.strictObject({
  enabled: z.boolean().default(true).describe('Write an audit log on each control plane.'),
  policyFile: line.optional().describe('An audit policy to use instead of the built-in one.'),
  policy: z.string().min(1).optional().describe('The same as YAML text, instead of `policyFile`.'),
  maxAgeDays: z.int().min(0).default(30).describe('How long old log files are kept.'),
  maxBackups: z.int().min(0).default(10).describe('How many old log files are kept.'),
  maxSizeMb: z.int().min(1).default(100).describe('The size in megabytes at which the log is rotated.'),
}).superRefine(oneOf(['policyFile', 'policy'], 0));

export const kubernetes = z.strictObject({
  version: z
    .string()
    .regex(
      /^v?[1-9]\d*\.(0|[1-9]\d*)(\.(0|[1-9]\d*))?$/,
      complaint('is not a Kubernetes version', 'Write a minor version such as "1.34" or a patch such as "1.34.3".'),
    )
    .overwrite((version) => version.replace(/^v/, ''))
    .optional()
    .describe('A minor version ("1.34") or a patch ("1.34.3"). By default the newest at creation, which is then kept.'),
  certSANs: z
    .array(
      z
        .string()
        .refine(
          (name) => isHost(name.replace(/^\*\./, '')),
          complaint('is not an IP address or a DNS name', 'Write the address or name alone, with no scheme or port.'),
        ),
    )
    .default([])
    .describe("More names and addresses for the API server's certificate."),
  featureGates: z
    .record(
      z.string().regex(/^[A-Z][A-Za-z0-9]*$/, complaint('is not the name of a feature gate', 'Write it in CamelCase.')),
      z.boolean(),
    )
    .default({})
    .describe('Feature gates of the Kubernetes components.'),
  apiServer: staticPod.describe('Settings of kube-apiserver.'),
  controllerManager: staticPod.describe('Settings of kube-controller-manager.'),
  scheduler: staticPod.describe('Settings of kube-scheduler.'),
  etcd: component.describe('Settings of etcd.'),
  kubelet: kubelet.describe('Settings of every kubelet.'),
  kubeProxy: z
    .strictObject({
      mode: z.enum(['iptables', 'nftables', 'none']).optional().describe('The mode. `none` installs no kube-proxy.'),
    })
    .prefault({})
    .describe('Settings of kube-proxy.'),
  encryptSecrets: z.boolean().default(true).describe('Encrypt Secrets in etcd.'),
  oidc: oidc.optional().describe('Let users log in with OpenID Connect.'),
  audit: audit.prefault({}).describe("The API server's audit log."),
});

const ranges = z.array(cidr).min(1).max(2);

export const network = z.strictObject({
  plugin: z
    .enum(['builtin', 'cilium', 'calico', 'canal', 'antrea', 'flannel', 'none'])
    .default('builtin')
    .describe('The pod network. `builtin` does not enforce NetworkPolicy; `none` leaves the network to you.'),
  pods: ranges.default(['10.244.0.0/16']).describe('Pod ranges, one per family. A node takes a /24 or a /64.'),
  services: ranges.default(['10.96.0.0/12']).describe('Service ranges, in the same families and order as pods.'),
  dnsDomain: dnsName.default('cluster.local').describe('The DNS domain of the cluster.'),
  mode: z
    .enum(['auto', 'direct', 'vxlan'])
    .default('auto')
    .describe('How `builtin` carries pod traffic between nodes: by plain routes or in VXLAN.'),
  mtu: z.int().min(576).max(65535).optional().describe("The MTU of the pods' interfaces."),
});

const source = line.refine(
  (value) => !/^[a-z]+:\/\/[^/:]*:[^/]*@/i.test(value),
  complaint('has a password in the URL', 'Download it first, and give the path of the copy.'),
);

export const addon = z
  .strictObject({
    name: dnsLabel.describe(`The name. With no other source, one of: ${NAMED_ADDONS.join(', ')}.`),
    manifest: source.optional().describe('Where the plain manifests are.'),
    recursive: z.boolean().optional().describe('Read the folders below `manifest` too. By default they are read.'),
    template: template.optional().describe('Run the files of `manifest` as Go templates, as KubeOne does.'),
    content: z.string().min(1).optional().describe('The manifests themselves, as YAML text.'),
    kustomize: source.optional().describe('A kustomize directory.'),
    chart: source.optional().describe('A Helm chart: a path, an OCI reference, or a name in the repository.'),
    repository: url(['https', 'http', 'oci']).optional().describe('The Helm repository of the chart.'),
    version: line.optional().describe('The version of the chart or named add-on.'),
    namespace: dnsLabel.optional().describe('The namespace to install into.'),
    values: z.record(z.string(), z.unknown()).default({}).describe('Helm values.'),
    valuesFiles: z.array(line).default([]).describe('Files of Helm values.'),
    secretValues: placedSecrets.describe('More Helm values, by JSON pointer, read when the add-on is rendered.'),
    dependsOn: z.array(dnsLabel).default([]).describe('Add-ons that must be ready first.'),
    enabled: z.boolean().default(true).describe('Install this add-on.'),
    optional: z.boolean().optional().describe('If its source cannot be had before it is first installed, warn and go on.'),
  })
  .superRefine(oneOf(['manifest', 'content', 'kustomize', 'chart'], 0));

const isRegistry = (value: string): boolean => /^([a-z0-9][-a-z0-9.]*|\[[0-9a-f:]+\])(:\d{1,5})?$/i.test(value);
const NOT_A_REGISTRY = complaint('is not a registry', 'Write host or host:port, with no scheme or path.');

export const release = z.strictObject({
  source: z
    .enum(['packages', 'upstream'])
    .optional()
    .describe("`packages` builds the release from conda-forge and Debian; `upstream` uses Kubernetes' own downloads."),
  imageRepository: z
    .string()
    .regex(
      /^(localhost|[a-z0-9][-a-z0-9]*(?=:)|[a-z0-9][-a-z0-9]*\.[-a-z0-9.]+)(:\d{1,5})?(\/[a-z0-9][-\w.]*)*$/i,
      complaint('is not a repository', 'Write the registry and any path, as in registry.example.com/k8s.'),
    )
    .optional()
    .describe("The repository under whose name Kubernetes' images run. They are still fetched as `mirrors` says."),
  ...caFields('A CA to trust when downloading from the mirrors.'),
  mirrors: z
    .strictObject({
      kubernetes: url().optional().describe('A mirror of the Kubernetes downloads.'),
      github: url().optional().describe("A mirror of GitHub's release downloads."),
      helm: url().optional().describe('A mirror of the Helm downloads.'),
      ubuntu: url().optional().describe("A mirror of Ubuntu's cloud images."),
      apt: url().optional().describe('A mirror of the Debian archive.'),
      registries: z
        .record(z.string().refine(isRegistry, NOT_A_REGISTRY), url())
        .default({})
        .describe("For each registry, the URL of a mirror that has the release's images."),
    })
    .prefault({})
    .describe('Where to download from instead of the public sites.'),
}).superRefine(oneCa);

export const proxy = z.strictObject({
  http: url().optional().describe('The proxy for HTTP.'),
  https: url().optional().describe('The proxy for HTTPS.'),
  noProxy: z
    .array(z.string().regex(/^[^\s,]+$/, complaint('is not one name, address or range', 'Give each its own entry.')))
    .default([])
    .describe("Names, addresses and ranges to reach directly, besides the cluster's own."),
  username: secretRef.optional().describe('The user name for the proxy.'),
  password: secretRef.optional().describe('The password for the proxy.'),
});

export const registry = z.strictObject({
  mirrors: z
    .array(
      z.strictObject({
        registry: z
          .string()
          .refine((value) => value === '*' || isRegistry(value), NOT_A_REGISTRY)
          .describe('The registry that is mirrored, as host or host:port, or "*" for all.'),
        url: url().describe('The URL of the mirror.'),
        ...caFields("The CA that signed the mirror's certificate."),
        insecureSkipVerify: z.boolean().default(false).describe("Do not verify the mirror's certificate."),
        username: secretRef.optional().describe('The user name for the mirror.'),
        password: secretRef.optional().describe('The password for the mirror.'),
      }).superRefine(oneCa),
    )
    .default([])
    .describe('Mirrors that the nodes pull images from.'),
});
