import { SlipwayError } from '../model/error.ts';
import { clusterSubject } from '../model/finding.ts';

/** The command line does not fit the cluster that it names. */
export const refusal = (code: Uppercase<string>, name: string, message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code, subject: clusterSubject(name), fix, badInput: true });
