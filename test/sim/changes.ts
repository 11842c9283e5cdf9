// What a machine in service is asked when it is changed, rebooted or made a member of etcd. Importing this adds it.
import { ETCD_MANIFEST, STAGED_ETCD_MANIFEST } from '../../src/kubeadm/configure.ts';
import { existing, type Route, ROUTES } from './api.ts';
import { Exit, powerOff, powerOn, requireContainerd, requireFile, startContainerd, startKubelet } from './machine.ts';
import { Refusal, remove } from './objects.ts';
import { imagesOf, programsOf, SCRIPTS } from './scripts.ts';
import { carryOut, report, type Script, unquote, WORD, wordsIn } from './shell.ts';
import { Fault, type SimMachine } from './world.ts';

/** The folder of assets/node/backup.sh, here one file. */
const PREVIOUS = '/etc/slipway/previous';
export const REBOOT_REQUIRED = '/run/reboot-required';

type Backup = Pick<SimMachine, 'files' | 'stamps' | 'seals' | 'programs'> & { paths: string[] };

const backupOn = (machine: SimMachine): Backup => JSON.parse(requireFile(machine, PREVIOUS));
const argumentsOf = (text: string, command: string) =>
  [...text.matchAll(new RegExp(`(?:^|[ (])${command}((?: ${WORD})+)`, 'gm'))].map(([, words]) => wordsIn(words!));

function backUp({ machine, text }: Script): string {
  if (machine.files[PREVIOUS]) return 'resumed=yes\n';
  const paths = argumentsOf(text, 'back_up').at(-1)!;
  const isKept = (path: string) => paths.some((each) => path === each || path.startsWith(`${each}/`));
  const files = Object.entries(machine.files).filter(([path]) => isKept(path));
  const stamps = Object.entries(machine.stamps).filter(([name]) => isKept(`/etc/slipway/stamps/${name}`));
  const kept = { files: Object.fromEntries(files), stamps: Object.fromEntries(stamps), seals: machine.seals };
  machine.files[PREVIOUS] = JSON.stringify({ ...kept, programs: {}, paths });
  return '';
}

function activate({ machine, text }: Script): void {
  const backup = backupOn(machine);
  for (const [, staged, target] of text.matchAll(/; mv -f (\S+\.next\.slipway) (\S+);/g)) {
    if (!machine.programs[staged!]) throw new Exit(`mv: cannot stat '${staged}'`);
    backup.programs[target!] ??= machine.programs[target!]!;
    machine.programs[target!] = machine.programs[staged!]!;
    delete machine.programs[staged!];
  }
  machine.files[PREVIOUS] = JSON.stringify(backup);
}

function restore(script: Script): void {
  const { machine, text } = script;
  const { files, stamps, seals, programs, paths } = backupOn(machine);
  const spared = unquote(new RegExp(`^restore (${WORD})$`, 'm').exec(text)![1]!);
  for (const path of paths) if (!(path in files)) delete machine.files[path];
  for (const [path, content] of Object.entries(files)) if (path !== spared) machine.files[path] = content;
  Object.assign(machine.stamps, stamps);
  Object.assign(machine.seals, seals);
  Object.assign(machine.programs, programs);
  if (spared) machine.seals['etcd'] = { [spared]: requireFile(machine, spared) };
  startContainerd(machine);
  startKubelet(script);
}

function pin({ machine, text }: Script): void {
  requireContainerd(machine);
  for (const [, image] of text.matchAll(/images label (\S+) \S+=pinned/g))
    if (!machine.images[unquote(image!)]) throw new Fault(`${machine.name} has no image ${image} to pin.`);
}

function patch({ machine }: Script): string {
  if (!machine.files['/var/lib/patched']) machine.files[REBOOT_REQUIRED] = 'yes';
  machine.files['/var/lib/patched'] = 'yes';
  return machine.files[REBOOT_REQUIRED] ? 'reboot\n' : '';
}

Object.assign(SCRIPTS, {
  'list its programs': ({ machine }) => programsOf(machine),
  'list its images': ({ machine }) => imagesOf(machine),
  'pin its images': pin,
  'unpin its earlier images': () => undefined,
  'back up its settings': backUp,
  'put its new programs in place': activate,
  'put its earlier settings back': restore,
  'remove its backup': ({ machine }) => void delete machine.files[PREVIOUS],
  'install its updates': patch,
  'say whether it has rebooted': () => undefined,

  'compare its settings'({ machine, text }) {
    const { files } = backupOn(machine);
    const paths = argumentsOf(text, 'if differs').flat();
    return report(paths.map((path) => machine.files[path] !== files[path] && ['changed', path]));
  },

  'stop its static pods'({ machine, text }) {
    machine.kubelet = undefined;
    for (const name of Object.keys(machine.pods))
      if (new RegExp(`pod_processes .*${name}-${machine.name}\\b`).test(text)) delete machine.pods[name];
  },

  'make room for a new etcd member'(script) {
    const { machine } = script;
    Object.assign(machine, { kubelet: undefined, founder: false, etcdData: undefined });
    delete machine.pods['etcd'];
    if (machine.files[ETCD_MANIFEST]) carryOut(script, `mv ${ETCD_MANIFEST} ${STAGED_ETCD_MANIFEST}`);
  },

  reboot(script) {
    powerOff(script.machine);
    powerOn(script);
  },
} satisfies typeof SCRIPTS);

/** No budget is looked at, and the pod ends at once. */
const evict: Route = (request, namespace, name) => {
  const pod = existing(request, 'pods', name, namespace);
  if (request.body.deleteOptions.preconditions.uid !== pod.metadata.uid) throw new Refusal(409, 'Precondition failed');
  remove(request.store, 'pods', pod);
  return {};
};

ROUTES.unshift(
  [/^GET \/metrics$/, () => ''],
  [/^POST \/api\/v1\/namespaces\/([^/]+)\/pods\/([^/]+)\/eviction$/, evict],
);
