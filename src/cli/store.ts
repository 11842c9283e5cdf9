import { SlipwayError } from '../model/error.ts';
import { isS3Url, parseS3Url } from '../s3/url.ts';
import { BucketStore } from '../state/bucket.ts';
import { DirectoryStore } from '../state/directory.ts';
import type { Format } from '../state/format.ts';
import type { Store } from '../state/store.ts';
import type { Environment } from '../util/process.ts';
import { directoriesOf } from './directories.ts';

/** The bucket that SLIPWAY_STATE names, or else the state directory. */
export function storeOf<T>(env: Environment, format: Format<T>, signal?: AbortSignal): Store<T> {
  const { home } = directoriesOf(env);
  const shared = env['SLIPWAY_STATE']?.trim();
  if (!shared) return new DirectoryStore(home, format);
  if (isS3Url(shared)) return new BucketStore(parseS3Url(shared), format, { env, home, signal });
  throw new SlipwayError('SLIPWAY_STATE is not the address of an S3 bucket.', {
    code: 'S3_URL_INVALID',
    fix: 'Write s3://BUCKET/PATH. For a directory, unset it and set SLIPWAY_HOME.',
    badInput: true,
  });
}
