import * as z from 'zod';
import { isAddress, isCidr } from '../../util/cidr.ts';
import { DURATION_FIX, durationOf } from '../../util/duration.ts';

/** A zod issue carries one string, so the fix travels on its second line. */
export const complaint = (message: string, fix: string): { error: string } => ({ error: `${message}\n${fix}` });

export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
const DNS_SUBDOMAIN = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$/;
const LABEL_NAME = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;

/** Digits and dots alone are a mistyped address, not a name. */
export const isHost = (value: string): boolean =>
  isAddress(value) || (DNS_SUBDOMAIN.test(value.toLowerCase()) && !/^[\d.]+$/.test(value));

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  return LABEL_NAME.test(key.slice(slash + 1)) && (slash < 0 || DNS_SUBDOMAIN.test(key.slice(0, slash)));
}

const printable = z
  .string()
  .refine((value) => !/(?![\r\n])\p{Cc}/u.test(value), complaint('has a control character in it', 'Remove it.'));

export const line = printable
  .regex(/^[^\r\n]+$/, complaint('must be one line of text and not empty', 'Give it a value, or remove the field.'));

export const lines = z.array(line).optional();
export const textMap = z.record(line, z.string()).optional();

export const duration = z
  .string()
  .refine((text) => durationOf(text) !== undefined, complaint('is not a duration', DURATION_FIX));

export const certificates = z
  .string()
  .refine(
    (text) => /^-----BEGIN CERTIFICATE-----\s*$/m.test(text) && !text.includes('PRIVATE KEY'),
    complaint(
      'must hold certificates in PEM form, and no key',
      'Write "|", and under it the lines from BEGIN CERTIFICATE to END CERTIFICATE.',
    ),
  )
  .optional();

/** A CA as a file or as text. The mapping that takes these is refined with `oneCa`. */
export const caFields = (meaning: string): { caFile: z.ZodOptional<z.ZodString>; ca: typeof certificates } => ({
  caFile: line.optional().describe(meaning),
  ca: certificates.describe('The same as PEM text, instead of `caFile`.'),
});
export const oneCa = oneOf(['caFile', 'ca'], 0);

const NAME_FIX = 'Use lower-case letters, digits and "-", and begin and end with a letter or digit.';
export const dnsLabel = z.string().regex(DNS_LABEL, complaint('is not a DNS label of at most 63 characters', NAME_FIX));
export const dnsName = z
  .string()
  .regex(DNS_SUBDOMAIN, complaint('is not a DNS name', `${NAME_FIX} Separate the parts with dots.`));

export const host = z
  .string()
  .refine(
    isHost,
    complaint('is not an IP address or a DNS name', 'Write the address or name alone, with no scheme, port or path.'),
  );
export const address = z
  .string()
  .refine(isAddress, complaint('is not an IP address', 'Write an address such as 192.0.2.10, with no leading zeros.'));
export const cidr = z
  .string()
  .refine(isCidr, complaint('is not an address range', 'Write an address and a prefix length, as in 10.244.0.0/16.'));
export const port = z.int().min(1).max(65535);

export const absolutePath = printable
  .regex(
    /^(?!.*\/\.\.(\/|$))\/[^\r\n]+$/,
    complaint('is not an absolute path', 'Begin the path with "/" and leave out "..".'),
  );

/** A URL with one of the schemes and no credentials in it. */
export function url(schemes: readonly string[] = ['https', 'http']): z.ZodString {
  const starts = schemes.map((scheme) => `${scheme}://`);
  return z.string().superRefine((value, context) => {
    const refuse = (message: string, fix: string): void => context.addIssue(complaint(message, fix).error);
    // Tested on the text: a "/" or "#" in a password makes URL parsers see no password at all.
    if (value.includes('@')) {
      refuse(
        'has credentials in the URL',
        'Take them out. A proxy or registry mirror takes username: {env: NAME} and password: {env: NAME}.',
      );
    } else if (!starts.some((start) => value.startsWith(start)) || /\s/.test(value) || !URL.canParse(value)) {
      refuse('is not a URL that can be used here', `Write a full URL that begins with ${starts.join(' or ')}.`);
    }
  });
}

/** A check that a mapping has `least` to one of the keys. */
export function oneOf(keys: readonly string[], least: 0 | 1 = 1): (value: object, context: z.RefinementCtx) => void {
  return (value, context) => {
    const given = keys.filter((key) => (value as Record<string, unknown>)[key] !== undefined);
    if (given.length > 1) context.addIssue(complaint(`has ${given.join(' and ')}`, 'Keep only one of them.').error);
    if (given.length < least) context.addIssue(complaint(`needs one of ${keys.join(', ')}`, 'Add one of them.').error);
  };
}

/** Credentials are named, never written into a spec. */
export type SecretRef = { env: string } | { file: string; key?: string };

const SECRET_VALUE = complaint(
  'must be a reference to a secret, not the secret itself',
  'Write {env: VARIABLE_NAME} or {file: ./path}, and keep the value there.',
);

export const secretRef = z
  .strictObject(
    {
      env: z
        .string()
        .regex(
          /^[A-Za-z_][A-Za-z0-9_]*$/,
          complaint('is not the name of an environment variable', 'Write the name alone, with no "$".'),
        )
        .optional()
        .describe('The environment variable that holds the value.'),
      file: line.optional().describe('The file that holds the value.'),
      key: line.optional().describe('With `file`: the file is a YAML or JSON mapping, and this key holds the value. One that begins with `/` is a JSON pointer.'),
    },
    { error: (issue) => (issue.code === 'invalid_type' ? SECRET_VALUE.error : undefined) },
  )
  .superRefine(oneOf(['env', 'file']))
  .superRefine(oneOf(['env', 'key'], 0))
  .meta({ id: 'SecretRef' }) as unknown as z.ZodType<SecretRef, SecretRef>;

/** Any scalar, kept as text. */
const scalarText = z
  .preprocess((value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value), z.string())
  .meta({ type: ['string', 'number', 'boolean'] });

export const labelKey = z
  .string()
  .refine(
    isLabelKey,
    complaint(
      'is not a valid key',
      'Use an optional DNS prefix and "/", then up to 63 letters, digits, "-", "_" and ".", as in example.com/tier.',
    ),
  );
export const labelValue = z
  .string()
  .regex(
    /^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$/,
    complaint(
      'is not a valid label value',
      'Use up to 63 letters, digits, "-", "_" and ".", and begin and end with a letter or digit.',
    ),
  );
export const labels = z.record(labelKey, labelValue);

export const taint = z.strictObject({
  key: labelKey.describe('The key of the taint.'),
  value: labelValue.optional().describe('The value of the taint.'),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).describe('What happens to pods that lack a toleration.'),
});

const flagName = z.string().superRefine((name, context) => {
  if (/^[A-Za-z0-9][-\w.]*$/.test(name)) return;
  const bare = /[A-Za-z0-9][-\w.]*/.exec(name)?.[0] ?? 'name';
  const message = name.startsWith('-') ? 'must be written without leading dashes' : 'is not the name of a flag';
  context.addIssue(complaint(message, `Write ${bare}: VALUE.`).error);
});

const flags = z.strictObject({
  extraArgs: z.record(flagName, scalarText).default({}).describe('More flags, by name without the leading dashes.'),
});

export const component = flags.prefault({});

const volume = z.strictObject({
  hostPath: absolutePath.describe('A file or folder on each control plane.'),
  path: absolutePath.optional().describe('Where the component sees it. By default at the same path.'),
  readOnly: z.boolean().optional().describe('Forbid writing.'),
  create: z.boolean().optional().describe('It is a folder, which is made if it is missing.'),
});

export const staticPod = flags
  .extend({ extraVolumes: z.array(volume).optional().describe('What its flags refer to on the machine.') })
  .prefault({});

export const kubelet = flags
  .extend({
    config: z
      .record(line, z.unknown())
      .optional()
      .describe("Fields of a KubeletConfiguration. The cluster's do not apply to etcd machines."),
  })
  .prefault({});
