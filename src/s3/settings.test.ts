import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { codeOf } from '../model/error.ts';
import { parseSections } from './profile.ts';
import { bucketUrl, resolveAccess } from './settings.ts';
import { escape, parseS3Url, s3Url } from './url.ts';

const HOME = mkdtempSync(join(tmpdir(), 'slipway-aws-'));
mkdirSync(join(HOME, '.aws'));
writeFileSync(
  join(HOME, '.aws/credentials'),
  '\uFEFF[default]\r\naws_access_key_id = D\r\naws_secret_access_key = d/+=\r\n[lab]\r\nAWS_ACCESS_KEY_ID=L\r\naws_secret_access_key=l\r\n',
);
writeFileSync(
  join(HOME, '.aws/config'),
  `[profile  lab] # the rack\ns3 =\n  addressing_style = virtual\nregion = eu-west-1 ; near\nservices = own
[services own]\ns3 =\n  endpoint_url = https://s3.example.com/\n[profile sso]\nsso_session = x\n`,
);
afterAll(() => rmSync(HOME, { recursive: true }));
const variables = { HOME, AWS_ACCESS_KEY_ID: 'V', AWS_SECRET_ACCESS_KEY: 'v\n' };

test('what is given comes first, then the variables, then the shared files', async () => {
  expect(await resolveAccess({}, { HOME })).toEqual({ credentials: { accessKeyId: 'D', secretAccessKey: 'd/+=' } });
  expect(await resolveAccess({}, { ...variables, AWS_PROFILE: 'lab' })).toEqual({
    endpoint: 'https://s3.example.com',
    region: 'eu-west-1',
    pathStyle: false,
    credentials: { accessKeyId: 'V', secretAccessKey: 'v' },
  });
  expect(await resolveAccess({ profile: 'lab', region: 'a' }, { ...variables, AWS_REGION: 'b' })).toMatchObject({
    region: 'a',
    credentials: { accessKeyId: 'L' },
  });
});

test.each([
  [{ HOME: '/nonexistent' }, 'no credentials'],
  [{ AWS_PROFILE: 'absent' }, 'no AWS profile'],
  [{ AWS_PROFILE: 'sso' }, 'sso_session'],
  [{ AWS_ACCESS_KEY_ID: 'V' }, 'AWS_SECRET_ACCESS_KEY is not set'],
  [{ ...variables, AWS_SESSION_TOKEN: 'SECRET\nx' }, 'unusual characters'],
  [{ AWS_ENDPOINT_URL: 'https://me:SECRET@example.com' }, 'not a plain'],
  [{ AWS_ENDPOINT_URL: 'example.com:9000' }, 'not a plain'],
  [{ AWS_REGION: 'example.com/' }, 'not the name of a region'],
  [{ AWS_CA_BUNDLE: join(HOME, '.aws/config') }, 'no certificate'],
])('refuses %j', async (env, words) => {
  const { message } = await resolveAccess({}, { HOME, ...env }).catch((error) => error);
  expect(message).toContain(words);
  expect(message).not.toContain('SECRET\n');
});

test.each([
  ['b-1', {}, 'https://b-1.s3.us-east-1.amazonaws.com/'],
  ['a.b', { region: 'cn-north-1' }, 'https://s3.cn-north-1.amazonaws.com.cn/a.b/'],
  ['b-1', { endpoint: 'https://example.com:9000/s3' }, 'https://example.com:9000/s3/b-1/'],
  ['b-1', { endpoint: 'https://example.com', pathStyle: false }, 'https://b-1.example.com/'],
  ['b-1', { endpoint: 'http://[::1]:9000', pathStyle: false }, 'http://[::1]:9000/b-1/'],
])('the URL of %s with %j', (bucket, access, url) => {
  expect(bucketUrl(bucket, { endpoint: undefined, region: undefined, pathStyle: undefined, ...access })).toBe(url);
});

test.each(['s3://', 'https://bucket/x', 's3://host:9000/b', 's3://abc/../x', 's3://abc//x', 's3://id:SEC/RET@abc/x'])(
  'refuses the address %s',
  (text) => expect(() => parseS3Url(text)).toThrow(/^(?!.*RET)/),
);

test('a key that is accepted survives a URL, and any text is a profile file', () => {
  const key = fc.string({ unit: fc.constantFrom(...'a/.%2e +?#\\ü\n[=]') });
  fc.assert(
    fc.property(key, (text) => {
      expect(parseSections(text)).toBeInstanceOf(Map);
      try {
        parseS3Url(s3Url({ bucket: 'abc', key: text }));
      } catch (error) {
        if (codeOf(error) === 'S3_URL_INVALID') return;
        throw error;
      }
      const { pathname } = new URL(`https://example.com/${text.split('/').map(escape).join('/')}`);
      expect(decodeURIComponent(pathname)).toBe(`/${text}`);
    }),
    { seed: 6, numRuns: 500 },
  );
});
