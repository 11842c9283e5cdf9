import type { Host } from '../../host/host.ts';
import { findingOf } from '../../model/error.ts';
import { machineSubject } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import { problemOf, type Sighting } from './machines.ts';
import { surveyHost } from './survey.ts';

/** A little longer than a login may take, so that the transport gets to name the cause. */
const SURVEY_DEADLINE_MS = 11_500;

/** Who a host is, or why it does not say. */
export async function sight(request: MachineRequest, host: () => Host, outer: AbortSignal): Promise<Sighting> {
  const expiry = new AbortController();
  const timer = setTimeout(() => expiry.abort(), SURVEY_DEADLINE_MS);
  try {
    return { request, survey: await surveyHost(host(), AbortSignal.any([outer, expiry.signal])) };
  } catch (error) {
    outer.throwIfAborted();
    const slow = problemOf(
      request,
      'SSH_TIMEOUT',
      `ran no command within ${SURVEY_DEADLINE_MS / 1000} s.`,
      "Check its load, and that neither the user's login scripts nor sudo wait for something.",
    );
    return {
      request,
      problem: error === expiry.signal.reason ? slow : findingOf(error, machineSubject(request.name)),
    };
  } finally {
    clearTimeout(timer);
  }
}
