import { HOME, type HostFile } from '../host/files.ts';
import { proxyEnvironment } from './proxy.ts';
import { cgroupDriver, type NodeSettings } from './settings.ts';

export const CRI_SOCKET = 'unix:///run/containerd/containerd.sock';
export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';
export const PROXY_SETTINGS = `${HOME}/proxy.env`;
export const REGISTRIES = '/etc/containerd/certs.d';

/** JSON's strings are TOML's basic strings. */
const toml = (text: string): string => JSON.stringify(text);

const UNIT = `[Unit]
Description=containerd container runtime
After=network.target local-fs.target

[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Restart=always
RestartSec=2
Delegate=yes
KillMode=process
LimitNPROC=infinity
LimitNOFILE=1048576
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`;

export interface RuntimeSettings {
  readonly sandboxImage: string;
  readonly systemdCgroups: boolean;
  readonly restrictOomScore: boolean;
  readonly logins: readonly { readonly host: string; readonly username: string; readonly password: string }[];
}

/** In version 2 of the format, which containerd 1.7 reads and 2.x converts. */
export function containerdConfig(settings: RuntimeSettings): string {
  const cri = 'plugins."io.containerd.grpc.v1.cri"';
  return [
    'version = 2',
    `[${cri}]`,
    `restrict_oom_score_adj = ${settings.restrictOomScore}`,
    `sandbox_image = ${toml(settings.sandboxImage)}`,
    // Debian's build looks elsewhere by default.
    `[${cri}.cni]`,
    'bin_dir = "/opt/cni/bin"',
    `[${cri}.containerd.runtimes.runc]`,
    'runtime_type = "io.containerd.runc.v2"',
    `[${cri}.containerd.runtimes.runc.options]`,
    `SystemdCgroup = ${settings.systemdCgroups}`,
    `[${cri}.registry]`,
    `config_path = ${toml(REGISTRIES)}`,
    ...settings.logins.flatMap(({ host, username, password }) => [
      `[${cri}.registry.configs.${toml(host)}.auth]`,
      `username = ${toml(username)}`,
      `password = ${toml(password)}`,
    ]),
    '',
  ].join('\n');
}

function mirrorFiles({ spec, attachment }: NodeSettings): HostFile[] {
  const files: HostFile[] = [];
  const tables = new Map<string, string[]>();
  spec.registry.mirrors.forEach(({ registry, url, caFile, ca, insecureSkipVerify }, index) => {
    const caPath = `${REGISTRIES}/slipway-mirror-${index}.crt`;
    const authority = caFile ? attachment(caFile) : ca;
    if (authority !== undefined) files.push({ path: caPath, content: authority, mode: '0644' });
    const { origin, pathname, host } = new URL(url);
    const prefix = pathname.replace(/\/+$/, '').replace(/^\/v2(?=\/|$)/, '');
    const add = (name: string, address: string, overridePath: boolean): void => {
      const lines = [
        `[host.${toml(address)}]`,
        'capabilities = ["pull", "resolve"]',
        ...(authority === undefined ? [] : [`ca = ${toml(caPath)}`]),
        ...(insecureSkipVerify ? ['skip_verify = true'] : []),
        ...(overridePath ? ['override_path = true'] : []),
      ];
      const known = tables.get(name) ?? [];
      if (!known.includes(`[host.${toml(address)}]`)) tables.set(name, [...known, ...lines]);
    };
    add(registry === '*' ? '_default' : registry, prefix ? `${origin}/v2${prefix}` : origin, prefix !== '');
    // Images may also name the mirror itself, and need its CA then too.
    add(host, origin, false);
  });
  for (const [name, lines] of tables) {
    files.push({ path: `${REGISTRIES}/${name}/hosts.toml`, content: `${lines.join('\n')}\n`, mode: '0644' });
  }
  return files;
}

export interface ContainerdFiles {
  /** Read when containerd starts. */
  readonly startup: readonly HostFile[];
  /** Read at each pull. */
  readonly live: readonly HostFile[];
}

export async function containerdFiles(settings: NodeSettings): Promise<ContainerdFiles> {
  const { facts, release, spec, secret } = settings;
  const logins = new Map<string, RuntimeSettings['logins'][number]>();
  for (const { url, username, password } of spec.registry.mirrors) {
    if (!username || !password) continue;
    const { host } = new URL(url);
    logins.set(host, { host, username: await secret(username), password: await secret(password) });
  }
  const config = containerdConfig({
    sandboxImage: release.images.pause.reference,
    systemdCgroups: cgroupDriver(facts) === 'systemd',
    restrictOomScore: !facts.canLowerOomScore,
    logins: [...logins.values()],
  });
  const proxy = Object.entries(await proxyEnvironment(settings)).map(([name, value]) => `${name}=${toml(value)}\n`);
  // Distributions' units run modprobe first, which is not ours to do on a shared kernel.
  const service = `[Service]\nEnvironmentFile=${PROXY_SETTINGS}\n${facts.container ? 'ExecStartPre=\n' : ''}`;
  // The version makes the file change with the program, and containerd restarts on that.
  const dropIn = `${facts.ownContainerd ? '' : `# containerd ${release.containerdVersion}\n`}${service}`;
  return {
    startup: [
      ...(facts.stamps.adopted ? [] : [{ path: CONTAINERD_CONFIG, content: config }]),
      { path: PROXY_SETTINGS, content: proxy.join('') },
      { path: '/etc/systemd/system/containerd.service.d/slipway.conf', content: dropIn, mode: '0644' },
      ...(facts.ownContainerd ? [] : [{ path: '/etc/systemd/system/containerd.service', content: UNIT, mode: '0644' }]),
    ],
    live: mirrorFiles(settings),
  };
}
