import { codeOf, messageOf, type Problem, SlipwayError } from '../model/error.ts';
import { UNTRUSTED } from '../release/upstream/routes.ts';
import { formatDuration } from '../util/duration.ts';
import { quoted } from '../util/text.ts';

/** A server's refusal, with S3's own code if it gave one. */
export interface Refusal {
  readonly status: number;
  readonly code: string;
  readonly message: string;
  /** The bucket's region, where the server names it. */
  readonly region: string | undefined;
  readonly serverTime: number | undefined;
}

export interface Attempted {
  /** `read`, `write`, `list` or `delete`. */
  readonly verb: string;
  /** As s3://bucket/key. */
  readonly place: string;
  readonly origin: string;
  readonly region: string;
}

const MOST_SKEW_MS = 15 * 60_000;
const MAY_PASS = ['RequestTimeout', 'SlowDown', 'InternalError', 'OperationAborted', 'ConditionalRequestConflict'];
const DAMAGED_ON_THE_WAY = ['BadDigest', 'XAmzContentSHA256Mismatch', 'IncompleteBody'];

export const s3Error = (place: string, message: string, problem: Problem): SlipwayError =>
  new SlipwayError(message, { subject: { kind: 'Bucket', name: place }, ...problem });

export function refusalError({ verb, place, origin, region }: Attempted, refusal: Refusal): SlipwayError {
  const { status, code } = refusal;
  const evidence = [{ source: origin, text: `HTTP ${status} ${code} ${code && quoted(refusal.message)}`.trim() }];
  const error = (ours: Uppercase<string>, reason: string, fix: string, transient = false): SlipwayError =>
    s3Error(place, `Cannot ${verb} ${place}: ${reason}.`, { code: ours, fix, evidence, transient });

  const skewMs = Date.now() - (refusal.serverTime ?? Date.now());
  if (code === 'RequestTimeTooSkewed' || (status === 403 && Math.abs(skewMs) > MOST_SKEW_MS)) {
    const gap = `${formatDuration(Math.abs(skewMs))} ${skewMs > 0 ? 'ahead of' : 'behind'}`;
    return error('S3_CLOCK_SKEW', `this computer's clock is ${gap} the server's`, 'Set the clock that is wrong.');
  }
  if (refusal.region !== undefined && refusal.region !== region) {
    return error(
      'S3_WRONG_REGION',
      `the bucket is in the region ${refusal.region}, not ${region}`,
      `Set the region (AWS_REGION) to ${refusal.region}.`,
    );
  }
  if (status >= 300 && status < 400) {
    return error(
      'S3_REDIRECTED',
      'the server points to another address',
      "Check the endpoint and the bucket's region.",
    );
  }
  if (code === 'NoSuchBucket') {
    return error(
      'S3_NO_BUCKET',
      `${origin} has no such bucket`,
      'Create the bucket, or check its name and the endpoint.',
    );
  }
  if (/^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|TokenRefreshRequired)$/.test(code)) {
    const what = code.includes('Token') ? 'session token' : code.startsWith('Signature') ? 'secret key' : 'access key';
    return error(
      'S3_CREDENTIALS_REJECTED',
      `the server does not accept the ${what}`,
      'Check or renew the credentials.',
    );
  }
  if (code === 'NoSuchUpload')
    return error('S3_UPLOAD_GONE', 'the server has dropped the upload', 'Repeat the command.');
  if (code === 'InvalidObjectState') {
    return error(
      'S3_ARCHIVED',
      'it has been moved to an archive storage class',
      'Bring it back with `aws s3api restore-object`, and repeat the command once that has finished.',
    );
  }
  if (status === 407) return error('PROXY_DENIED', 'the proxy refused', "Check the proxy's user name and password.");
  if (status === 401 || status === 403) {
    return error(
      'S3_DENIED',
      'access is denied',
      'Allow these credentials s3:ListBucket on the bucket, and s3:GetObject, s3:PutObject and s3:DeleteObject on the path.',
    );
  }
  if (status === 501) return error('S3_UNSUPPORTED', 'the server lacks a feature', 'Upgrade it, or use another.');
  if (status >= 500 || status === 429 || status === 408 || [...MAY_PASS, ...DAMAGED_ON_THE_WAY].includes(code)) {
    return error('S3_FAILED', 'the server is busy or failing', 'Repeat the command later.', true);
  }
  if (code === '') return notS3(place, origin);
  return error('S3_FAILED', `the server refused with ${code}`, "Check the bucket's settings against the evidence.");
}

export const notS3 = (place: string, origin: string): SlipwayError =>
  s3Error(place, `${origin} does not answer like an S3 server.`, {
    code: 'S3_ANSWER_INVALID',
    fix: "Check the endpoint: it must be the port of the S3 API, not of a web console or a proxy's login page.",
  });

export function networkError({ verb, place, origin }: Attempted, cause: unknown): SlipwayError {
  const reason = messageOf(cause) || codeOf(cause);
  if (UNTRUSTED.test(codeOf(cause) ?? '')) {
    return s3Error(place, `No trusted connection to ${origin}: ${reason}`, {
      code: 'S3_UNTRUSTED',
      fix: "Check the endpoint, and name the CA that signed the server's certificate in AWS_CA_BUNDLE or caFile.",
      cause,
    });
  }
  return s3Error(place, `Cannot ${verb} ${place} at ${origin}: ${reason}`, {
    code: 'S3_UNREACHABLE',
    fix: 'Check the endpoint (AWS_ENDPOINT_URL), the network and the proxy (HTTPS_PROXY, NO_PROXY).',
    transient: true,
    cause,
  });
}
