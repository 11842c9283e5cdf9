import { SlipwayError } from '../model/error.ts';
import { quoted } from '../util/text.ts';

/** A bucket, and in it an object's key or the start of many. */
export interface S3Place {
  readonly bucket: string;
  /** Without a slash at its start. One at its end is kept. */
  readonly key: string;
}

/** Wider than what AWS allows today: old buckets and other servers have capitals and underscores. */
const BUCKET = /^[A-Za-z0-9][\w.-]{1,253}[A-Za-z0-9]$/;
const MAX_KEY_BYTES = 900;

export const isS3Url = (text: string): boolean => /^s3:\/\//i.test(text);

export const s3Url = ({ bucket, key }: S3Place): string => `s3://${bucket}/${key}`;

/** The key as a folder: empty, or ending in one slash. */
export const folderOf = ({ key }: S3Place): string => (key === '' || key.endsWith('/') ? key : `${key}/`);

/** Reads `s3://bucket/key` as the AWS command line does: the key is taken as it stands, with no percent escapes. */
export function parseS3Url(text: string): S3Place {
  const [, bucket = '', key = ''] = /^s3:\/\/([^/]*)\/?(.*)$/is.exec(text) ?? [];
  const refuse = (message: string, fix: string): never => {
    throw new SlipwayError(message, { code: 'S3_URL_INVALID', fix, badInput: true });
  };
  // The text is not repeated, since a secret key may stand in it, and may itself hold a slash.
  if (bucket.includes('@') || (bucket.includes(':') && key.includes('@'))) {
    refuse('The S3 address has credentials in it.', 'Put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.');
  }
  if (!BUCKET.test(bucket)) {
    refuse(
      `${quoted(text)} does not name an S3 bucket.`,
      'Write s3://BUCKET/PATH. A server other than AWS is named separately, as the endpoint or in AWS_ENDPOINT_URL.',
    );
  }
  // URL parsers and several servers fold such paths, so the object would end up under another name.
  if (/(^|\/)\.\.?(\/|$)|^\/|\/\/|[\p{Cc}\p{Cs}\\]/u.test(key) || Buffer.byteLength(key) > MAX_KEY_BYTES) {
    refuse(
      `The path in ${quoted(text)} cannot be used.`,
      `Leave out ".", "..", "//", backslashes and control characters, and keep it within ${MAX_KEY_BYTES} bytes.`,
    );
  }
  return { bucket, key };
}

/** RFC 3986's escaping, which is the one that signatures are made over. */
export const escape = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
