import { quoted } from '../util/text.ts';
import type { Draft } from './draft.ts';
import type { Field } from './field.ts';

/** What the usual templates write so that a machine finds its user data. */
const BOOTSTRAP_FILE =
  /^\/(etc\/cloud\/(ds-identify\.cfg|cloud\.cfg\.d\/(10_tinkerbell|99-disable-network-config)\.cfg)|user-data\.toml|bootconfig\.data)$/;
const NETWORK_FILE = /^\/(etc\/(netplan|NetworkManager\/system-connections|sysconfig\/network-scripts)\/|net\.toml$)/;
const SECRET = /PRIVATE KEY|passw(or)?d|secret|token|credential|\bauth\w*"?\s*[:=]|:\/\/[^/\s]*@/i;
const IN_THE_IMAGE = "Do it in the image, or convert the file and use the group's files and commands.";

export interface Template {
  readonly image?: Field | undefined;
  readonly files: readonly Draft[];
}

/** Names and registries of actions differ between releases, so they are told by their environment and their image. */
function purposeOf(action: Field): 'image' | 'file' | 'restart' | undefined {
  if (action.at('environment.IMG_URL').filled && !action.at('environment.ARCHIVE_TYPE').filled) return 'image';
  if (/image2disk/.test(action.get('image').peek() ?? '')) return 'image';
  if (action.at('environment.DEST_PATH').filled && /writefile/.test(action.get('image').peek() ?? '')) return 'file';
  return /(^|[-/:])(reboot|kexec|waitdaemon)\b/.test(action.get('image').peek() ?? '') ? 'restart' : undefined;
}

const nameOf = (action: Field): string =>
  `${quoted(action.get('name').peek() ?? '')} (${quoted(action.get('image').peek() ?? '')})`;

/** Slipway runs no workflow: it takes the image and the user's files from it. `disks` are those of the group's machines. */
export function readWorkflow(tasks: readonly Field[], disks: readonly string[]): Template {
  let image: Field | undefined;
  const files = new Map<string | undefined, Draft>();
  for (const action of tasks.flatMap((task) => task.get('actions').items())) {
    const purpose = purposeOf(action);
    const environment = action.get('environment');
    if (purpose === 'image' && !image) image = imageOf(environment, disks);
    else if (purpose === 'file') files.set(environment.get('DEST_PATH').peek(), fileOf(action, environment));
    else if (purpose !== 'restart')
      action.lose('shape', `Slipway cannot run the action ${nameOf(action)}`, IN_THE_IMAGE);
  }
  // A template may leave the URL blank, and the machine config's then counts.
  return { image: image?.filled ? image : undefined, files: [...files.values()].filter((file) => file !== undefined) };
}

function imageOf(environment: Field, disks: readonly string[]): Field {
  const target = environment.get('DEST_DISK');
  const disk = target.peek() ?? '';
  if (disk.startsWith('/dev/') && disks.some((other) => other !== disk)) {
    const why = `Slipway erases the disk that the hardware CSV names, and there it is not always ${disk}`;
    target.lose('shape', why, "Put the disk to erase into the CSV's disk column.");
  }
  return environment.get('IMG_URL');
}

function fileOf(action: Field, environment: Field): Draft {
  const [path = '', content = ''] = ['DEST_PATH', 'CONTENTS'].map((key) => environment.get(key).peek());
  const lose = (weight: Parameters<Field['lose']>[0], why: string): undefined =>
    void action.lose(weight, `it writes ${path}, ${why}`, IN_THE_IMAGE);
  if (BOOTSTRAP_FILE.test(path)) {
    const isEdited = /^(users|runcmd|bootcmd|write_files|ssh_\w+|chpasswd):|^\[settings\./m.test(content);
    return isEdited ? lose('security', "which Slipway's own first boot replaces") : undefined;
  }
  if (NETWORK_FILE.test(path)) {
    if (content === '') return undefined;
    const isCustom =
      /\b(bonds?|bridges?|mtu)\b/i.test(content) || (/vlan/i.test(content) && !content.includes('.VLANID'));
    return lose(isCustom ? 'shape' : 'minor', 'but Slipway sets up the network from the hardware CSV');
  }
  if (path.startsWith('/etc/cloud/')) return lose('shape', 'which would come too late for the first boot');
  if (content.includes('{{')) return lose('shape', 'whose content is a template of the hardware');
  if (SECRET.test(content)) return lose('security', 'which may hold a credential, and a spec may not');
  const [user = '0', group = '0'] = ['UID', 'GID'].map((key) => environment.get(key).peek());
  return action.as({
    path,
    content,
    mode: environment.get('MODE').peek()?.padStart(4, '0'),
    owner: user === '0' && group === '0' ? undefined : `${user}:${group}`,
  });
}
