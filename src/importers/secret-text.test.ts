import { expect, test } from 'vitest';
import { looksSecret } from './secret-text.ts';

test.each([
  'client-key-data: LS0t',
  'curl -u admin:hunter2 https://example.com',
  "curl -H 'Authorization: Bearer abc'",
  'https://ops:hunter2@example.com',
  'enrol --registry-password hunter2',
  'aws_secret_access_key = abc',
  '{"name":"DB_PASSWORD","value":"abc"}',
])('%s is held back', (text) => expect(looksSecret(text)).toBe(true));

test.each(['secretName: tls', 'resources: [secrets, tokenreviews]', 'login --password "$PASSWORD"', 'sort -u names'])(
  '%s is plain',
  (text) => expect(looksSecret(text)).toBe(false),
);
