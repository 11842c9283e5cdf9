import { type Command, InvalidArgumentError, Option } from 'commander';
import type { LoadOptions } from '../operations/load-spec.ts';

/** The flags below, as commander names them. */
export interface ImportFlags extends Pick<
  LoadOptions,
  | 'kubernetesVersion'
  | 'osFamily'
  | 'networkPlugin'
  | 'clusterName'
  | 'provider'
  | 'cloudController'
  | 'csi'
  | 'acceptLosses'
> {
  readonly hardwareCsv?: string | undefined;
  readonly tfjson?: string | undefined;
  readonly credentials?: string | undefined;
  readonly include?: readonly string[] | undefined;
}

function matching(pattern: RegExp, wanted: string): (value: string) => string {
  return (value) => {
    if (pattern.test(value)) return value;
    throw new InvalidArgumentError(`Write ${wanted}.`);
  };
}

/** What may be put in the place of a file's own settings. Every command that takes a cluster file has these. */
export const liftOptions = (): Option[] => [
  new Option('--kubernetes-version <VERSION>', "use this version instead of the file's").argParser(
    matching(/^v?\d+\.\d+(\.\d+)?$/, 'a version such as 1.34 or 1.34.3'),
  ),
  new Option('--os-family <FAMILY>', "use this system instead of the file's").choices([
    'debian',
    'ubuntu',
    'rhel',
    'rocky',
    'alma',
  ]),
  new Option('--network-plugin <PLUGIN>', "use this pod network instead of the file's").choices([
    'builtin',
    'cilium',
    'calico',
    'canal',
    'antrea',
    'flannel',
    'none',
  ]),
  new Option('--cloud-controller <WHOSE>', "install none of the provider's: wait for your own, or do without").choices([
    'external',
    'none',
  ]),
  new Option('--no-csi', "do not install the provider's storage driver"),
  new Option('--cluster-name <NAME>', "use this name instead of the file's").argParser(
    matching(/^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$/, 'at most 40 lower-case letters, digits and "-"'),
  ),
  new Option('--provider <PROVIDER>', "rehearse the file's topology in containers, as NAME-rehearsal").choices([
    'local',
  ]),
  new Option('--accept-losses', "go on although fields that matter to security or the cluster's shape are dropped"),
];

const companionOptions = (): Option[] => [
  new Option('--hardware-csv <FILE>', "the list of machines for EKS Anywhere's bare metal"),
  new Option('-t, --tfjson <FILE>', "Terraform's output for a KubeOne manifest"),
  new Option('-c, --credentials <FILE>', "KubeOne's credentials file"),
  new Option(
    '--include <FILE>',
    'more objects of the cluster: MachineDeployments, a ClusterClass; may be repeated',
  ).argParser((value: string, earlier: readonly string[] = []) => [...earlier, value]),
];

export function addOptions(command: Command, options: readonly Option[]): Command {
  for (const option of options) command.addOption(option.helpGroup("Other tools' files:"));
  return command;
}

export const addImportOptions = (command: Command): Command =>
  addOptions(command, [...companionOptions(), ...liftOptions()]);

/** Only these, since commander hands a command all its options in one object. */
export function importFlagsOf(options: ImportFlags): ImportFlags {
  const names = [...companionOptions(), ...liftOptions()].map((option) => option.attributeName());
  return Object.fromEntries(
    Object.entries(options).filter(
      ([name, value]) => names.includes(name) && value !== undefined && !(name === 'csi' && value),
    ),
  );
}
