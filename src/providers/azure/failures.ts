import { codeOf, messageOf, type Problem, SlipwayError } from '../../model/error.ts';
import type { Evidence, Subject } from '../../model/finding.ts';
import { AZURE } from './settings.ts';

export interface Refusal {
  /** Azure's own code, such as `SkuNotAvailable`. */
  readonly code: string;
  readonly message: string;
  readonly status?: number | undefined;
}

/** Another operation holds the resource, or Azure stumbled. */
const PASSING =
  /^(AnotherOperationInProgress|Retryable|ReferencedResourceNotProvisioned|NicReservedForAnotherVm|ConflictingConcurrentWriteNotAllowed|OperationPreempted|Canceled|TooManyRequests|Internal\w*Error|NetworkingInternalOperationError)/;

const KNOWN: readonly (readonly [pattern: RegExp, code: Problem['code'], fix: string])[] = [
  [
    /^(Linked)?AuthorizationFailed /,
    'PROVIDER_FORBIDDEN',
    'Give the login the role that docs/providers/azure.md lists. A new assignment can take some minutes to count.',
  ],
  [
    /^(SubscriptionNotFound|InvalidSubscriptionId|InvalidAuthenticationToken\w*) /,
    'PROVIDER_LOGIN_REFUSED',
    'Check that the subscription belongs to the tenant, and that the login has a role in it.',
  ],
  [
    /^(QuotaExceeded|\w*CountLimitReached) |^OperationNotAllowed .*quota/is,
    'QUOTA_EXCEEDED',
    'Ask for more on the Quotas page of the Azure portal, or use fewer or smaller machines.',
  ],
  [
    /^(\w*Allocation(Request)?Failed|Overconstrained\w+|SkuNotAvailable) /,
    'CAPACITY_UNAVAILABLE',
    'Repeat the command later, or choose another size or zone.',
  ],
  [
    /^MarketplacePurchaseEligibilityFailed /,
    'IMAGE_TERMS_NOT_ACCEPTED',
    "Accept the image's terms with `az vm image terms accept --urn IMAGE`.",
  ],
  [
    /^RequestDisallowedBy(Policy|Azure) /,
    'POLICY_DENIED',
    'Meet the policy that the message names. Tags that it asks for go in spec.provider.azure.metadata.',
  ],
  [/^ScopeLocked /, 'RESOURCE_LOCKED', 'Remove the lock that the message names, then repeat the command.'],
];

/** An error of the SDKs. They give a failed operation's code only as a part of the message. */
export function refusalOf(error: unknown): Refusal {
  const message = messageOf(error);
  const [, code, rest] = /^The long-running operation has failed\. (\w+)\. (.*)$/s.exec(message) ?? [];
  if (code && rest) return { code, message: rest };
  if (message === 'Operation was canceled') return { code: 'Canceled', message };
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : undefined;
  return { code: codeOf(error) ?? '', message, status };
}

/** A 404 counts only with Resource Manager's own code: that of a proxy says nothing of the resource. */
export function isAbsence(error: unknown): boolean {
  const { status, code } = refusalOf(error);
  return status === 404 && code.endsWith('NotFound') && code !== 'SubscriptionNotFound';
}

/** `doing` completes "Azure could not". */
export function failure(
  doing: string,
  refusal: Refusal,
  subject: Subject = AZURE,
  evidence: readonly Evidence[] = [],
): SlipwayError {
  const { code: theirs, message, status = 0 } = refusal;
  const [, code = 'PROVIDER_REFUSED', fix = 'Remove the cause that the message names, then repeat the command.'] =
    KNOWN.find(([pattern]) => pattern.test(`${theirs} ${message}`)) ?? [];
  const transient = PASSING.test(theirs) || status === 429 || status >= 500;
  return new SlipwayError(`Azure could not ${doing}: ${message.trim()}${theirs && ` (${theirs})`}`, {
    code: transient ? 'PROVIDER_UNAVAILABLE_NOW' : code,
    subject,
    fix: transient ? 'Repeat the command in a moment.' : fix,
    transient,
    evidence,
    cause: refusal,
  });
}

/** Another try of the same change may succeed. An outage is not meant: the HTTP client has waited for that. */
export const isBusy = (error: unknown): boolean => PASSING.test(azureCodeOf(error));

/** Azure's code behind an error that `failure` made. */
export const azureCodeOf = (error: unknown): string =>
  (error instanceof SlipwayError && (error.cause as Partial<Refusal> | undefined)?.code) || '';
