import type { SlipwayError } from '../../model/error.ts';
import { fileError, quoted } from '../../util/text.ts';

const AGAIN = 'Copy or download it again, or have a new one made.';

export const truncated = (file: string): SlipwayError =>
  fileError('BUNDLE_TRUNCATED', { file }, 'The archive is truncated: it ends before its last file does.', AGAIN);

export const damaged = (file: string, how: string): SlipwayError =>
  fileError('BUNDLE_DAMAGED', { file }, `The bundle is damaged: ${how}.`, AGAIN);

export const notABundle = (file: string, why: string): SlipwayError =>
  fileError(
    'NOT_A_BUNDLE',
    { file },
    `This is not a support bundle: ${why}.`,
    'Give the .tar.gz that Slipway, troubleshoot.sh or EKS Anywhere made, or the folder that it unpacks to.',
  );

export const unsafePath = (file: string, path: string, link?: string): SlipwayError =>
  fileError(
    'BUNDLE_UNSAFE_PATH',
    { file },
    `The bundle has a path outside its folder: ${quoted(path)}${link === undefined ? '' : ` links to ${quoted(link)}`}.`,
    'Do not unpack it. Ask its sender for a new one.',
  );

export const pastLimit = (file: string, what: string, limit: string): SlipwayError =>
  fileError(
    'BUNDLE_TOO_LARGE',
    { file },
    `The bundle is too large: ${what} past the limit of ${limit}.`,
    'Have a smaller one made, with fewer namespaces or shorter logs.',
  );
