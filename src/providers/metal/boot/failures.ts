import { SlipwayError } from '../../../model/error.ts';
import { machineSubject } from '../../../model/finding.ts';
import { shownImage } from './image.ts';
import type { Job } from './job.ts';
import type { Failure } from './protocol.ts';

/** What the installer's report of a failure means. */
export function installerError(job: Job, disk: string, failure: string, evidence: string): SlipwayError {
  const { name } = job.server;
  const image = `The image ${job.kind === 'install' ? shownImage(job.image) : ''}`;
  const network = 'Check the network between the machine and this computer, then repeat the command.';
  const meanings: Record<Failure, readonly [code: Uppercase<string>, message: string, fix: string]> = {
    download: ['INSTALLER_DOWNLOAD', `A download to ${name} broke off.`, network],
    checksum: ['IMAGE_CORRUPT', `${image} was corrupt when it reached ${name}.`, network],
    decompress: [
      'IMAGE_CORRUPT',
      `${image} is corrupt: ${name} cannot unpack it.`,
      'Put a whole copy there. With machine.imageChecksum this is found before a disk is erased.',
    ],
    full: ['DISK_TOO_SMALL', `${disk} of ${name} is smaller than the image.`, 'Name a larger disk or a smaller image.'],
    write: [
      'DISK_FAILED',
      `${disk} of ${name} cannot be written.`,
      "Check the disk's health, and the room in the image.",
    ],
    root: [
      'IMAGE_NO_ROOT',
      `${image} has no root file system that the installer can mount.`,
      'Use an image with ext4, XFS or Btrfs on a plain partition, not on LVM or encrypted.',
    ],
    'cloud-init': ['IMAGE_NO_CLOUD_INIT', `${image} has no cloud-init.`, 'Use a cloud image, or install it in yours.'],
    other: ['INSTALLER_FAILED', `The installer failed on ${name}.`, "Look at the machine's console."],
  };
  const [code, message, fix] = meanings[Object.hasOwn(meanings, failure) ? (failure as Failure) : 'other'];
  return new SlipwayError(message, {
    code,
    subject: machineSubject(name),
    evidence: [{ source: 'installer', text: evidence }],
    fix,
  });
}
