import type { Task } from '../engine/step.ts';
import { hasStamp, writeStamp } from '../host/facts.ts';
import { FILE_FUNCTIONS, HOME, type HostFile, writeFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { runScript } from '../host/script.ts';
import { RESEAL, seal, sealedPaths } from '../host/seal.ts';
import type { Image } from '../release/release.ts';
import { endpointType } from '../spec/schema.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { type ContainerdFiles, containerdFiles, REGISTRIES } from './containerd.ts';
import {
  filesFor,
  importImages,
  missingFiles,
  missingImages,
  pinImages,
  REPORT_IMAGES,
  reportFiles,
  uploadFiles,
} from './install.ts';
import { kubeletFiles } from './kubelet.ts';
import { proxyEnvironment } from './proxy.ts';
import { resetFile } from './reset.ts';
import type { NodeSettings } from './settings.ts';
import { systemLines } from './system/index.ts';

/** Takes a machine from a plain system to one on which kubeadm can run, or to new settings, and stamps it. */
export async function prepareNode(
  host: Host,
  settings: NodeSettings,
  { images, stamps }: { images: readonly Image[]; stamps: Record<'prepared' | 'kubelet', string> },
  task: Task,
): Promise<void> {
  const run = (purpose: string, lines: readonly string[]): Promise<string> =>
    runScript(host, { purpose, lock: 'node', text: [FILE_FUNCTIONS, ...lines].join('\n') }, task.signal);

  const files = filesFor(settings);
  const held = await run('be claimed for the cluster', [
    claimLines(settings),
    writeFiles([...resetFiles(settings), ...(await userFiles(settings))]),
    reportFiles(files),
  ]);
  await runUserCommands(host, settings, 'before', task);
  await uploadFiles(host, missingFiles(files, held), task);

  task.progress('starting containerd');
  const containerd = await containerdFiles(settings);
  const kubelet = kubeletFiles(settings);
  const started = await run('start containerd', [
    settings.facts.stamps.adopted ? '' : systemLines(settings),
    removeOtherMirrors(containerd.live),
    writeFiles([...containerd.startup, ...containerd.live, ...kubelet]),
    '(umask 022; mkdir -p /etc/kubernetes/manifests /etc/cni/net.d)',
    'systemctl -q enable containerd kubelet',
    whenChanged('containerd', containerd.startup, 'systemctl restart containerd'),
    'systemctl start containerd',
    whenChanged('kubelet', kubelet, 'systemctl try-restart kubelet'),
    REPORT_IMAGES,
  ]);
  await importImages(host, missingImages(images, started), task);
  await run('record its progress', [
    pinImages(images),
    seal('node', sealedWith(settings, containerd)),
    seal('kubelet-unit', pathsOf(kubelet)),
    writeStamp('kubelet', stamps.kubelet),
    writeStamp('prepared', stamps.prepared),
  ]);
}

const pathsOf = (files: readonly { path: string }[]): string[] => files.map(({ path }) => path);

const sealedWith = ({ group }: NodeSettings, { startup, live }: ContainerdFiles): string[] =>
  pathsOf([...group.files, ...startup, ...live]);

/** The group's own files, and containerd's. */
export const nodePaths = async (settings: NodeSettings): Promise<string[]> =>
  sealedWith(settings, await containerdFiles(settings));

const removeOtherMirrors = (kept: readonly HostFile[]): string => `${sealedPaths('node')} | while IFS= read -r path; do
  case $path in ${pathsOf(kept)
    .map((path) => `${quote(path)}) ;; `)
    .join('')}${REGISTRIES}/*) rm -f -- "$path" ;; esac
done`;

export function resetFiles({
  clusterId,
  group,
  spec: { endpoint },
}: Pick<NodeSettings, 'clusterId' | 'group' | 'spec'>): HostFile[] {
  const floatingAddress = endpoint && endpointType(endpoint) === 'floating' ? endpoint.host : undefined;
  return group.hosts ? [resetFile({ clusterId, floatingAddress })] : [];
}

/** The test and the stamp share a lock, so of two clusters that want one machine only one gets it. */
export const claimLines = ({ clusterId, name }: Pick<NodeSettings, 'clusterId' | 'name'>): string => `
if [ -f ${HOME}/stamps/cluster ] && ! ${hasStamp('cluster', clusterId)}; then
  echo 'It belongs to another cluster.' >&2; exit 1
fi
${writeStamp('machine', name)}
${writeStamp('cluster', clusterId)}`;

/** Acts unless the unit is known to have been started on these very files, which also holds after an interruption. */
function whenChanged(unit: string, files: readonly HostFile[], command: string): string {
  const note = `${HOME}/${unit}.started`;
  return `sum=$(cat ${quoteAll(files.map((file) => file.path))} | sha256sum)
if [ "$sum" != "$(cat ${note} 2>/dev/null)" ]; then
  ${command} || { journalctl -u ${unit} -n 6 -o cat --no-pager >&2; exit 1; }
  echo "$sum" >${note}
fi`;
}

function userFiles({ group, attachment, secretFile }: NodeSettings): Promise<HostFile[]> {
  return Promise.all(
    group.files.map(async ({ path, mode, owner, ...from }) => ({
      path,
      mode,
      owner,
      content: from.secret
        ? await secretFile(from.secret)
        : from.source
          ? attachment(from.source)
          : (from.content ?? ''),
    })),
  );
}

/** Shell lines that set the scene for a command of the user's. */
export async function userEnvironment(settings: NodeSettings): Promise<string> {
  const variables = Object.entries(await proxyEnvironment(settings));
  return [...variables.map(([name, value]) => `export ${name}=${quote(value)}`), 'umask 022'].join('\n');
}

export const commandsStamp = (commands: readonly string[]): string => fingerprint(commands);

/** Runs the group's commands in order. They run again if they change, or if they did not all succeed. */
export async function runUserCommands(
  host: Host,
  settings: NodeSettings,
  when: 'before' | 'after',
  task: Task,
): Promise<void> {
  const commands = settings.group.commands[when];
  if (commands.length === 0) return;
  task.progress(`running commands.${when}`);
  const stamp = commandsStamp(commands);
  const text = [
    `if ${hasStamp(when, stamp)}; then exit 0; fi`,
    await userEnvironment(settings),
    ...commands.map(
      (command, index) =>
        `sh -c ${quote(command)} 9>&- >&2 || { status=$?; echo 'commands.${when}[${index}] failed' >&2; exit $status; }`,
    ),
    // What the user's own commands do to a file is not drift.
    RESEAL,
    writeStamp(when, stamp),
  ].join('\n');
  const fix = `Mend commands.${when} in the spec, then repeat the command.`;
  await runScript(host, { purpose: `run its commands.${when}`, lock: 'node', text, fix }, task.signal);
}
