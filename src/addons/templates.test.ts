import { expect, test } from 'vitest';
import { type Files, loadManifest } from '../../test/bed/kubeone.ts';
import type { Environment } from '../util/process.ts';
import { renderAddon, type Renderer, type Rendering } from './render.ts';

const configMap = (data: string) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  ${data}\n`;
const CREDENTIALS = {
  'credentials.yaml': { VCD_PASSWORD: 'file-s3cret', OS_PASSWORD: 'pa: [ss s3cret', CCM_OS_USERNAME: 'ccm' },
};

/** Imports a manifest whose add-on has this one file, and renders that as often as asked. */
async function addon(text: string, fields: object = {}, params: object = {}, files: Files = CREDENTIALS) {
  const addons = { path: 'addons', addons: [{ name: 'a', params }] };
  const { spec, folder } = await loadManifest(
    { addons, ...fields },
    { 'addons/a/a.yaml': text, 'addons/a/Kustomization': '', ...files },
  );
  return (env: Environment = {}, previous?: Rendering) => {
    const renderer = {
      spec,
      directory: folder,
      clusterName: 'shop',
      authority: 'PEM',
      kubernetes: '1.34.3',
      downloads: { env },
    };
    return renderAddon(spec.addons.at(-1)!, { ...renderer, previous: previous?.addon } as unknown as Renderer);
  };
}

const valueOf = ({ objects }: Rendering): unknown => (objects[0]?.object as any)?.data.value;

test.each<[string, string, object?]>([
  ['{{ .Config.APIEndpoint.Host }}:{{ .Config.APIEndpoint.Port }}', '192.0.2.11:6443'],
  ['{{ .Config.Versions.KubernetesMajorMinorVersion }} {{ .Config.ContainerRuntime }}', 'v1.34 containerd'],
  [
    '{{ with .Config.ClusterNetwork }}{{ .HasIPv6 }} {{ .NthServiceSubnetIP 10 }} {{ .CNI.Canal.MTU }}{{ end }}',
    'false 10.96.0.10 1450',
  ],
  ['{{ eq .Config.ClusterNetwork.IPFamily "IPv4" }} {{ .Config.ClusterNetwork.IPFamily.IsDualstack }}', 'true false'],
  [
    '{{ if .Config.CloudProvider.Hetzner }}a{{ else if .Config.CloudProvider.None }}b{{ end }}{{ .Config.Proxy.HTTP }}',
    'b',
  ],
  ['{{ .Certificates.KubernetesCA | b64enc }}', 'UEVN'],
  ['{{ .Config.RegistryConfiguration.ImageRegistry "quay.io" }}', 'quay.io'],
  [
    '{{ .Credentials.VCD_PASSWORD }} {{ .Credentials.VCD_USER }} {{ empty .Credentials.HOME }}',
    'file-s3cret env-user true',
  ],
  [
    '{{ Registry "docker.io" }} {{ .InternalImages.Get "Flannel" | dir }}',
    'r.example.com r.example.com/flannel',
    { registryConfiguration: { overwriteRegistry: 'r.example.com' } },
  ],
  [
    '{{ .Config.CloudProvider.CloudConfig }} {{ .Config.CloudProvider.External }} {{ len .CredentialsCCMHash }}',
    'username=ccm true 64',
    { cloudProvider: { openstack: {}, cloudConfig: 'username={{ .Credentials.OS_USERNAME }}' } },
  ],
  [
    '{{ .Config.CloudProvider.VMwareCloudDirector.VApp }}',
    'apps',
    { cloudProvider: { vmwareCloudDirector: { vApp: 'apps' } } },
  ],
])('%s gives %s', async (action, expected, fields) => {
  const render = await addon(configMap(`value: '${action}'`), fields);
  const rendering = await render({ VCD_PASSWORD: 'env-s3cret', VCD_USER: 'env-user', HOME: '/root' });
  expect([rendering.findings, valueOf(rendering)]).toEqual([[], expected]);
});

test.each([
  ['{{ required "Set the bucket" .Params.bucket }}', 'TEMPLATE_FAILED', 'Set the bucket'],
  ['{{ .Config.Nmae }}', 'TEMPLATE_FAILED', 'Did you mean "Name"'],
  ['{{ .Config.CloudProvider.Hetzner.NetworkID }}', 'TEMPLATE_FAILED', 'hetzner is not set'],
  ['{{ .Certificates.MetricsServerKey }}', 'TEMPLATE_FAILED', 'cert-manager'],
  ['{{ fail .Credentials.VCD_PASSWORD }}', 'TEMPLATE_FAILED', '[hidden]'],
  ['{{ .Credentials.OS_PASSWORD }}', 'YAML_SYNTAX', 'quote'],
  ['{{ .Params.unset }}', 'TEMPLATE_NO_VALUE', 'default'],
])("%s is reported at the template's line, with no secret", async (action, code, words) => {
  const { findings } = await (await addon(`{{- if false }}\n\n{{- end }}\n${configMap(`value: ${action}`)}`))();
  expect(findings).toMatchObject([{ code, location: { file: expect.stringMatching(/a\.yaml$/), line: 9 } }]);
  expect(`${findings[0]?.message} ${findings[0]?.fix}`).toContain(words);
  expect(JSON.stringify(findings)).not.toContain('s3cret');
});

test('parameters from the environment are all named if they are not set', async () => {
  const render = await addon(configMap('value: "{{ .Params.a }}"'), {}, { a: 'env:A', b: 'env:B' });
  await expect(render()).rejects.toThrow('not set: A, B');
  expect(valueOf(await render({ A: '', B: 'b' }))).toBe('');
});

test('random text is kept until the data changes', async () => {
  const render = await addon(configMap('value: {{ .Params.a }}-{{ randAlpha 20 }}'), {}, { a: 'env:A' });
  const first = await render({ A: 'one' });
  expect(valueOf(await render({ A: 'one' }, first))).toBe(valueOf(first));
  expect(valueOf(await render({ A: 'two' }, first))).toMatch(/^two-/);
});

test('a template may make nothing', async () => {
  expect(await (await addon('{{ if false }}a{{ end }}'))()).toMatchObject({ objects: [], findings: [] });
});
